#include "measure/program_rows.h"

#include <algorithm>
#include <unordered_map>

#include "measure/call_names.h"
#include "measure/ceilings.h"
#include "program/plan/plan_account.h"
#include "program/plan/total_memory.h"
#include "program/state.h"

namespace lamina {
namespace {

using LayersById = std::unordered_map<std::string_view, const Layer*>;

// The operator as the user knows it. A kernel for a whole pattern of layers, such as a layer norm
// spelled out in nine, goes by its own name.
std::string RowOp(const Call& call, const LayersById& layers) {
  const std::string_view own = std::string_view(call.op).substr(call.op.rfind('.') + 1);
  const auto main_layer = layers.find(call.provenance.name);
  const bool is_pattern = own == "Attention" || own == call.op;
  const bool alone = call.provenance.layers.size() == 1;
  if (main_layer == layers.end() || (is_pattern && !alone)) return std::string(own);
  return main_layer->second->op_type;
}

// Work that is only part of a layer has a name of its own, and that layer's scope.
std::string RowScope(const Call& call, const LayersById& layers) {
  const Provenance& provenance = call.provenance;
  auto layer = layers.find(provenance.name);
  for (const std::vector<std::string>* ids : {&provenance.layers, &provenance.shared_layers}) {
    if (layer == layers.end() && !ids->empty()) layer = layers.find(ids->front());
  }
  return layer != layers.end() ? layer->second->scope : "";
}

void SetRowOutput(const ProgramDef& program, const Call& call, const Shape& stored,
                  ProfileRow& row) {
  if (call.outputs.empty() || call.outputs[0] == kNoTensor || !stored.is_static()) return;
  const TensorDef& tensor = program.tensors[call.outputs[0]];
  row.output_dtype = DTypeName(tensor.dtype);
  std::vector<int64_t>& dims = row.output_shape;
  dims.assign(stored.begin(), stored.end());
  if (tensor.layout == Layout::kChannelsLast && dims.size() > 2) {
    std::rotate(dims.begin() + 1, dims.end() - 1, dims.end());
  }
}

ProfileRow RowOfCall(const ProgramDef& program, const Call& call, const LayersById& layers) {
  ProfileRow row;
  row.op = RowOp(call, layers);
  row.scope = RowScope(call, layers);
  row.kernel = KernelLabel(call, /*is_alias=*/false);
  if (call.def != nullptr && call.def->is_view && row.kernel == "reference") row.kernel = "view";
  row.device = DeviceName(CallDevice(call));
  row.compute_dtype = DTypeName(ComputeDType(program, call));
  row.function = program.functions[call.function].name;
  row.layers = call.provenance.layers;
  row.shared_layers = call.provenance.shared_layers;
  row.cause = call.provenance.cause;
  if (!call.outputs.empty() && call.outputs[0] != kNoTensor) {
    SetRowOutput(program, call, program.tensors[call.outputs[0]].shape, row);
  }
  for (const TensorId id : call.inputs) {
    if (id == kNoTensor || !program.tensors[id].is_constant) continue;
    row.constant_bytes += std::ssize(program.tensors[id].data.bytes);
  }
  return row;
}

// Of those inputs and outputs whose shapes are known before running.
int64_t StaticPortBytes(const ProgramDef& program) {
  int64_t bytes = 0;
  for (const std::vector<Port>* ports : {&program.inputs, &program.outputs}) {
    for (const Port& port : *ports) {
      const TensorDef& tensor = program.tensors[port.tensor];
      if (!tensor.shape.is_static()) return 0;
      bytes = CheckedAdd(bytes, ByteSize(tensor.dtype, tensor.shape));
    }
  }
  return bytes - 2 * StateBytes(program);  // It is both an input and an output.
}

void DescribePlan(const StaticPlan& plan, const MemoryAccount& account,
                  const std::vector<int32_t>& row_of_call, ProfileReport& report) {
  report.peak_bytes = account.lower_bound_bytes;
  for (const Buffer& buffer : plan.buffers) {
    report.buffers.push_back(
        {buffer.name, buffer.lower, buffer.upper, buffer.size_bytes, buffer.offset_bytes});
  }
  for (const Step& step : plan.steps) {
    if (step.workspace_buffer >= 0) report.buffers[step.workspace_buffer].workspace = true;
    const CallMemory& memory = account.calls[step.call];
    ProfileRow& row = report.kernels[row_of_call[step.call]];
    row.workspace_bytes = memory.workspace_bytes;
    row.io_bytes = memory.io_bytes;
    row.constant_bytes = memory.constant_bytes;
    row.live_bytes = memory.live_bytes;
    if (row.kernel == "view") row.kernel = "copy";
  }
}

}  // namespace

void DescribeAsRun(const ProgramDef& program, ExecutorKind executor, const CallSamples& samples,
                   ProfileRow& row) {
  row.flops = samples.flops;
  row.moved_bytes = samples.moved_bytes;
  if (executor != ExecutorKind::kVm) return;
  const Call& call = program.calls[samples.call];
  if (call.def != nullptr) SetRowOutput(program, call, samples.output_shape, row);
  row.workspace_bytes = samples.workspace_bytes;
  row.io_bytes = samples.io_bytes;
  row.live_bytes = samples.live_bytes;
}

std::vector<int32_t> DescribeProgram(const ProgramDef& program, const StaticPlan* plan,
                                     ProfileReport& report) {
  LayersById layers;
  for (const Layer& layer : program.layers) layers[layer.id] = &layer;
  const MemoryAccount account = plan != nullptr ? AccountMemory(program, *plan) : MemoryAccount();

  report.removed_layers = AbsentLayers(program);
  const std::vector<std::string> names = DistinctCallNames(program);
  std::vector<int32_t> row_of_call(program.calls.size(), -1);
  for (size_t id = 0; id < program.calls.size(); ++id) {
    const Call& call = program.calls[id];
    if (plan != nullptr && account.calls[id].is_alias) {
      for (const std::string& layer : call.provenance.layers) {
        report.removed_layers.push_back({layer, "alias"});
      }
      continue;
    }
    row_of_call[id] = static_cast<int32_t>(report.kernels.size());
    report.kernels.push_back(RowOfCall(program, call, layers));
    report.kernels.back().name = names[id];
  }

  static_cast<TotalMemory&>(report) =
      plan != nullptr ? PlannedTotal(program, *plan) : UnplannedTotal(program);
  if (plan != nullptr) {
    DescribePlan(*plan, account, row_of_call, report);
  } else if (program.vm_plan) {
    static_cast<TotalMemory&>(report) = PlannedTotal(program, *program.vm_plan);
  } else {
    report.io_bytes = StaticPortBytes(program);
  }
  return row_of_call;
}

}  // namespace lamina
