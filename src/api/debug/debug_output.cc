#include <algorithm>

#include "base/error.h"
#include "lamina/debug.h"
#include "session/module_impl.h"
#include "session/tensor_conversion.h"

namespace lamina {
namespace {

// A call's output. Branches may each have a tensor of one name, so a name can have several.
struct OutputSite {
  CallId call;
  size_t output;
};

std::vector<OutputSite> SitesOfTensor(const ProgramDef& program, std::string_view name) {
  std::vector<bool> named(program.tensors.size());
  for (size_t id = 0; id < named.size(); ++id) {
    named[id] = program.tensors[id].in_source && program.tensors[id].name == name;
  }
  for (const Port& output : program.outputs) {
    if (output.name == name) named[output.tensor] = true;
  }
  std::vector<OutputSite> sites;
  for (CallId id = 0; id < std::ssize(program.calls); ++id) {
    const Call& call = program.calls[id];
    for (size_t i = 0; i < call.outputs.size(); ++i) {
      if (call.def != nullptr && named[call.outputs[i]]) sites.push_back({id, i});
    }
  }
  return sites;
}

const Call* CallOfLayer(const ProgramDef& program, std::string_view layer) {
  for (const Call& call : program.calls) {
    const std::vector<std::string>& layers = call.provenance.layers;
    if (!call.outputs.empty() && std::find(layers.begin(), layers.end(), layer) != layers.end()) {
      return &call;
    }
  }
  return nullptr;
}

// The call of an unfused program that gives a layer's output. A layer that was expanded into
// several calls may finish in one that only shares it.
const Call* FinishingCall(const ProgramDef& program, std::string_view layer) {
  const Call* own = CallOfLayer(program, layer);
  const auto gives_source_tensor = [&program](const Call& call) {
    return !call.outputs.empty() && program.tensors[call.outputs[0]].in_source;
  };
  if (own == nullptr || gives_source_tensor(*own)) return own;
  for (const Call& call : std::span(program.calls).subspan(own - program.calls.data())) {
    const std::vector<std::string>& shared = call.provenance.shared_layers;
    if (gives_source_tensor(call) && std::count(shared.begin(), shared.end(), layer) > 0) {
      return &call;
    }
  }
  return own;
}

// Whether `layer` comes after the call's other layers in the model, and so gives its output.
bool EndsCall(const ProgramDef& program, const Call& call, std::string_view layer) {
  const std::vector<std::string>& layers = call.provenance.layers;
  const auto last =
      std::find_if(program.layers.rbegin(), program.layers.rend(), [&](const Layer& other) {
        return std::find(layers.begin(), layers.end(), other.id) != layers.end();
      });
  return last != program.layers.rend() && last->id == layer;
}

// The tensor's last value in the next run, if the program computes a tensor of that name.
std::optional<Tensor> CaptureByName(Module::Impl& module, std::string_view name) {
  const ProgramDef& program = module.def();
  const std::vector<OutputSite> sites = SitesOfTensor(program, name);
  if (sites.empty()) return std::nullopt;
  CaptureOptions options{.advance = false};
  for (const OutputSite& site : sites) options.calls.push_back(site.call);
  Tensor stored;
  Layout layout = Layout::kPlain;
  module.Capture(options, [&](const CapturedCall& captured) {
    for (const OutputSite& site : sites) {
      if (site.call != captured.call) continue;
      stored = captured.outputs[site.output];
      layout = program.tensors[program.calls[site.call].outputs[site.output]].layout;
    }
  });
  if (!stored.defined()) ThrowInvalid("'{}' lies in a branch that these inputs do not take", name);
  return InOnnxLayout(stored, layout);
}

// A copy of the module for `program`, at the same place in its sequence.
Module CloneAtSameFrame(Module::Impl& module, const Program& program) {
  Module clone = module.Clone(program);
  for (int64_t frame = 0; frame < module.frame(); ++frame) clone.Run();
  return clone;
}

// For what no kernel computes: an input, a plain constant, or an output of control flow.
std::optional<Tensor> ValueWithoutKernel(Module::Impl& module, std::string_view name) {
  const ProgramDef& program = module.def();
  for (const Port& output : program.outputs) {
    if (output.name != name) continue;
    Module clone = CloneAtSameFrame(module, module.program());
    clone.Run();
    return clone.GetOutput(name);
  }
  for (size_t i = 0; i < program.inputs.size(); ++i) {
    if (program.inputs[i].name != name) continue;
    return DenseCopy(ViewOf(module.inputs().at_frame(module.frame())[i]));
  }
  for (const TensorDef& tensor : program.tensors) {
    const bool is_plain = tensor.is_constant && !tensor.is_packed && tensor.in_source &&
                          std::ssize(tensor.data.bytes) == ByteSize(tensor.dtype, tensor.shape);
    if (!is_plain || tensor.name != name) continue;
    const Tensor stored = Tensor::Copy(tensor.dtype, tensor.shape, tensor.data.bytes.data());
    module.program().impl().RequireUnchanged();
    return InOnnxLayout(stored, tensor.layout);
  }
  return std::nullopt;
}

[[noreturn]] void ThrowNoSuchValue(const ProgramDef& program, std::string_view name) {
  for (const RemovedLayer& layer : program.removed_layers) {
    if (layer.id == name) ThrowInvalid("layer '{}' does not run (it is {})", name, layer.reason);
  }
  for (const TensorDef& tensor : program.tensors) {
    if (tensor.name == name) ThrowUnsupported("'{}' is not the output of any kernel", name);
  }
  ThrowInvalid("the model has no tensor or layer called '{}'", name);
}

Tensor GetFromLoadedProgram(Module::Impl& module, std::string_view name) {
  const ProgramDef& program = module.def();
  const Call* call = CallOfLayer(program, name);
  if (call != nullptr && EndsCall(program, *call, name)) {
    if (auto value = CaptureByName(module, program.tensors[call->outputs[0]].name)) return *value;
  }
  ThrowInvalid(
      "the program computes no tensor called '{}'; one that was fused away needs the ONNX model",
      name);
}

}  // namespace

Tensor DebugGetOutput(Module& module, std::string_view name) {
  Module::Impl& impl = module.impl();
  if (std::optional<Tensor> value = CaptureByName(impl, name)) return *value;
  if (std::optional<Tensor> value = ValueWithoutKernel(impl, name)) return *value;
  if (!module.program().impl().build_twin) return GetFromLoadedProgram(impl, name);

  const Program& unfused = impl.unfused_program();
  const ProgramDef& unfused_def = unfused.impl().def();
  std::string tensor(name);
  if (const Call* call = FinishingCall(unfused_def, name);
      call != nullptr && SitesOfTensor(unfused_def, name).empty()) {
    tensor = unfused_def.tensors[call->outputs[0]].name;
    if (std::optional<Tensor> value = CaptureByName(impl, tensor)) return *value;
  }
  Module twin = CloneAtSameFrame(impl, unfused);
  std::optional<Tensor> value = CaptureByName(twin.impl(), tensor);
  if (!value) value = ValueWithoutKernel(twin.impl(), tensor);
  if (!value) ThrowNoSuchValue(unfused_def, name);
  if (const auto& note = module.control().note) {
    note(fmt::format("'{}' was fused away, so its value comes from a separate, unfused compilation",
                     name));
  }
  return *value;
}

}  // namespace lamina
