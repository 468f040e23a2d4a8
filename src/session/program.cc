#include <algorithm>

#include "base/error.h"
#include "program/decoder.h"
#include "program/format/program_file.h"
#include "session/program_impl.h"

namespace lamina {
namespace {

std::vector<PortInfo> DescribePorts(const ProgramDef& program, const std::vector<Port>& ports) {
  std::vector<PortInfo> described;
  described.reserve(ports.size());
  for (const Port& port : ports) {
    const TensorDef& tensor = program.tensors[port.tensor];
    described.push_back(DescribePort(port.name, tensor.dtype, tensor.shape, program.symbols));
    described.back().role = port.role;
    described.back().ranges = port.ranges;
    described.back().alias = port.alias;
  }
  return described;
}

}  // namespace

Program MakeProgram(ProgramDef def, std::function<Program(Twin)> build_twin, InputHints hints) {
  auto impl = std::make_shared<Program::Impl>();
  impl->verified = Verify(std::move(def));
  impl->inputs = DescribePorts(impl->def(), impl->def().inputs);
  impl->outputs = DescribePorts(impl->def(), impl->def().outputs);
  impl->states = impl->def().states;
  impl->build_twin = std::move(build_twin);
  impl->hints = std::move(hints);
  return Program(std::move(impl));
}

Program WithStates(const Program& program, const std::vector<State>& states) {
  if (states.empty()) return program;
  auto impl = std::make_shared<Program::Impl>(program.impl());
  for (const State& state : states) {
    const auto known = std::find_if(impl->states.begin(), impl->states.end(),
                                    [&](const State& other) { return other.input == state.input; });
    if (known == impl->states.end()) {
      impl->states.push_back(state);
    } else if (known->output == state.output) {
      known->is_automatic = known->is_automatic && state.is_automatic;
    } else {
      ThrowInvalid("the program already carries '{}' to input '{}'",
                   impl->outputs[known->output].name, impl->inputs[state.input].name);
    }
  }
  return Program(std::move(impl));
}

Program LoadProgram(const std::shared_ptr<const WatchedFile>& file, const std::string& path,
                    const OperatorRegistry& operators) {
  auto impl = std::make_shared<Program::Impl>();
  WhileUnchanged([&] { file->RequireUnchanged(); },
                 [&] {
                   try {
                     *impl = MakeProgram(ReadProgram(file->contents(), operators.impl())).impl();
                   } catch (const Error& error) {
                     RethrowWithContext(error, path);
                   }
                 });
  impl->file = file;
  return Program(std::move(impl));
}

Program Program::Load(const std::string& path, const OperatorRegistry& operators) {
  return LoadProgram(std::make_shared<WatchedFile>(path), path, operators);
}

Program Program::LoadCopy(const std::string& path, const OperatorRegistry& operators) {
  return LoadProgram(std::make_shared<WatchedFile>(path, WatchedFile::Mode::kCopy), path,
                     operators);
}

Program Program::FromBytes(std::string_view bytes, const OperatorRegistry& operators) {
  return MakeProgram(ReadProgram(CopyBytes(bytes), operators.impl()));
}

void Program::Save(const std::string& path) const {
  AtomicFile file(path);
  const auto write = [&](std::span<const std::byte> bytes) { file.Write(bytes); };
  WhileUnchanged([&] { impl_->RequireUnchanged(); }, [&] { WriteProgram(impl_->def(), write); });
  file.Commit();
}

const std::string& Program::name() const { return impl_->def().model_name; }
const std::vector<PortInfo>& Program::inputs() const { return impl_->inputs; }
const std::vector<PortInfo>& Program::inputs_with_defaults() const {
  return impl_->hints.inputs_with_defaults;
}
const std::vector<PortInfo>& Program::outputs() const { return impl_->outputs; }
std::map<std::string, std::string> Program::states() const {
  std::map<std::string, std::string> outputs_by_input;
  for (const State& state : impl_->states)
    outputs_by_input[inputs()[state.input].name] = outputs()[state.output].name;
  return outputs_by_input;
}
std::string_view Program::target() const { return TargetName(impl_->def().processor.target); }
std::string_view Program::device() const { return DeviceName(impl_->def().device); }
std::string_view Program::executor() const { return ExecutorName(impl_->def().executor); }
bool Program::has_plan() const { return is_static() || impl_->def().vm_plan.has_value(); }
int64_t Program::context() const { return impl_->def().decoder ? DecoderContext(impl_->def()) : 0; }
bool Program::is_static() const { return impl_->def().plan.has_value(); }

}  // namespace lamina
