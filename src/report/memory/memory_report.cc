#include "report/memory/memory_report.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/tensor/dim_ranges.h"
#include "program/bounded/vm_account.h"
#include "program/plan/plan_account.h"
#include "program/plan/textures.h"
#include "program/plan/total_memory.h"
#include "program/state.h"
#include "report/call_facts.h"
#include "session/tensor_conversion.h"

namespace lamina {
namespace {

int64_t DeclaredBytes(const TensorDef& tensor) {
  return tensor.shape.is_static() ? ByteSize(tensor.dtype, tensor.shape) : 0;
}

std::vector<std::string> NamesOfTensors(const ProgramDef& program,
                                        const std::vector<TensorId>& tensors) {
  std::vector<std::string> names;
  names.reserve(tensors.size());
  for (const TensorId id : tensors) names.push_back(program.tensors[id].name);
  return names;
}

// Adds each of the tensors once, to the row's constants or to its inputs and outputs.
void AddOperandBytes(const ProgramDef& program, const std::set<TensorId>& tensors, MemoryRow& row) {
  for (const TensorId id : tensors) {
    if (id == kNoTensor) continue;
    const TensorDef& tensor = program.tensors[id];
    if (tensor.is_constant) {
      row.constant_bytes = CheckedAdd(row.constant_bytes, std::ssize(tensor.data.bytes));
    } else {
      row.io_bytes = CheckedAdd(row.io_bytes, DeclaredBytes(tensor));
    }
  }
}

// The first of the devices. The host keeps every constant, even if the GPU has a copy.
void SumUpHost(MemoryReport& report) {
  report.devices.front() = {.name = std::string(kWholeModelName),
                            .workspace_bytes = report.arena_bytes,
                            .io_bytes = report.io_bytes,
                            .constant_bytes = report.constant_bytes,
                            .live_bytes = report.lower_bound_bytes};
}

void SumUpGpu(const TexturePlan& plan, const std::vector<bool>& holds_constant,
              MemoryReport& report) {
  MemoryRow gpu{.name = std::string(kWholeModelName),
                .device = std::string(DeviceName(DeviceKind::kOpenCl))};
  for (size_t i = 0; i < plan.textures.size(); ++i) {
    const TextureSpec& spec = plan.textures[i];
    const Texture texture = {spec.extent.width, spec.extent.height, spec.dtype == DType::kFloat16};
    int64_t& bytes = holds_constant[i] ? gpu.constant_bytes : gpu.workspace_bytes;
    bytes = CheckedAdd(bytes, TextureBytes(texture));
  }
  gpu.live_bytes = gpu.workspace_bytes;
  report.texture_bytes = CheckedAdd(gpu.workspace_bytes, gpu.constant_bytes);
  report.devices.push_back(gpu);
}

// With lifetimes counted in calls.
void DescribeTextures(const ProgramDef& program, MemoryReport& report) {
  if (program.device == DeviceKind::kCpu) return;
  const TextureNeeds needs = FindTextureNeeds(program);
  const TexturePlan plan = TexturePlanOf(program, needs);
  for (const TextureSpec& spec : plan.textures) {
    report.textures.push_back({spec.extent.width, spec.extent.height,
                               std::string(DTypeName(spec.dtype)),
                               std::string(TextureScopeName(spec.scope))});
  }
  std::vector<bool> holds_constant(plan.textures.size());
  bool sizes_are_known = true;
  for (size_t i = 0; i < needs.tensors.size(); ++i) {
    const TensorDef& tensor = program.tensors[needs.tensors[i]];
    const TextureRequest& request = needs.requests[i];
    const TextureExtent taken = ExtentIn(plan.textures[plan.assignment[i]].extent, request);
    MemoryReport::Texture& texture = report.textures[plan.assignment[i]];
    texture.tensors.push_back({tensor.name, request.lower, request.upper, taken.width, taken.height,
                               request.spec.extent.width, request.spec.extent.height});
    holds_constant[plan.assignment[i]] = tensor.is_constant;
    sizes_are_known = sizes_are_known && tensor.shape.is_static();
  }
  SumUpGpu(plan, holds_constant, report);
  report.activation_texture_bytes = ActivationTextureBytes(report);
  if (!sizes_are_known) {
    report.warnings.emplace_back(
        "Textures are shown with every open dimension as 1, and grow at run time.");
  }
}

void CountTextureLivesInSteps(const MemoryAccount& account, int64_t step_count,
                              MemoryReport& report) {
  const auto step_of = [&](int64_t call) {
    return call < std::ssize(account.calls) ? account.calls[call].step : step_count;
  };
  for (MemoryReport::Texture& texture : report.textures) {
    for (MemoryReport::Tenant& tensor : texture.tensors) {
      tensor.lower = step_of(tensor.lower);
      tensor.upper = step_of(tensor.upper);
    }
  }
}

void DescribeAccount(const ProgramDef& program, const MemoryAccount& account,
                     const std::vector<Buffer>& buffers, MemoryReport& report) {
  report.threads = account.threads;
  report.lower_bound_bytes = account.lower_bound_bytes;
  for (size_t id = 0; id < account.calls.size(); ++id) {
    const CallMemory& memory = account.calls[id];
    MemoryRow& row = report.calls[id];
    row.kernel = KernelLabel(program.calls[id], memory.is_alias);
    row.workspace_bytes = memory.workspace_bytes;
    row.live_bytes = memory.live_bytes;
    row.step = memory.step;
  }
  for (size_t i = 0; i < buffers.size(); ++i) {
    const Buffer& buffer = buffers[i];
    const std::vector<TensorId>& tensors = account.buffer_tensors[i];
    report.buffers.push_back({buffer.name, buffer.lower, buffer.upper, buffer.size_bytes,
                              buffer.offset_bytes, /*workspace=*/tensors.empty(),
                              NamesOfTensors(program, tensors)});
  }
  report.peak_call = account.peak_call;
  report.peak_tensors = NamesOfTensors(program, account.peak_tensors);
  report.peak_buffers = account.peak_buffers;
}

// The tensors that the VM holds, in the function of `call`, when that call runs.
std::vector<TensorId> TensorsHeldDuring(const ProgramDef& program, CallId call) {
  std::set<TensorId> held;
  for (const Instruction& instruction : program.functions[program.calls[call].function].code) {
    if (instruction.opcode == Opcode::kFree) {
      for (const TensorId id : instruction.operands) held.erase(id);
    } else if (NamesCall(instruction.opcode)) {
      const std::vector<TensorId>& outputs = program.calls[instruction.operands[0]].outputs;
      held.insert(outputs.begin(), outputs.end());
      if (instruction.operands[0] == call) break;
    }
  }
  return {held.begin(), held.end()};
}

}  // namespace

int64_t MemoryRow::total_bytes() const {
  return CheckedAdd(CheckedAdd(workspace_bytes, io_bytes), constant_bytes);
}

int64_t ActivationTextureBytes(const MemoryReport& report) {
  int64_t bytes = 0;
  for (const MemoryReport::Texture& texture : report.textures) {
    if (texture.scope == TextureScopeName(TextureScope::kWeight)) continue;
    const bool half = texture.dtype == DTypeName(DType::kFloat16);
    bytes = CheckedAdd(bytes, TextureBytes({texture.width, texture.height, half}));
  }
  return bytes;
}

MemoryReport ReportDeclaredMemory(const ProgramDef& program) {
  MemoryReport report{.model = program.model_name, .devices = {MemoryRow()}};
  const std::vector<std::string> names = DistinctCallNames(program);
  for (size_t id = 0; id < names.size(); ++id) {
    const Call& call = program.calls[id];
    MemoryRow row{names[id], KernelLabel(call, false), std::string(DeviceName(DeviceOfCall(call))),
                  call.provenance.layers, OutputShapeText(program, call)};
    std::set<TensorId> operands(call.inputs.begin(), call.inputs.end());
    operands.insert(call.outputs.begin(), call.outputs.end());
    AddOperandBytes(program, operands, row);
    report.calls.push_back(std::move(row));
  }
  static_cast<TotalMemory&>(report) = UnplannedTotal(program);
  for (const std::vector<Port>* ports : {&program.inputs, &program.outputs}) {
    for (const Port& port : *ports) {
      report.io_bytes = CheckedAdd(report.io_bytes, DeclaredBytes(program.tensors[port.tensor]));
    }
  }
  report.io_bytes -= 2 * StateBytes(program);  // It is both an input and an output.
  DescribeTextures(program, report);
  SumUpHost(report);
  return report;
}

MemoryReport ReportPlannedMemory(const ProgramDef& program, const StaticPlan& plan) {
  const MemoryAccount account = AccountMemory(program, plan);
  MemoryReport report = ReportDeclaredMemory(program);
  report.budget_bytes = plan.budget_bytes;
  static_cast<TotalMemory&>(report) = PlannedTotal(program, plan);
  DescribeAccount(program, account, plan.buffers, report);
  for (size_t id = 0; id < account.calls.size(); ++id) {
    const int32_t chain = account.calls[id].chain;
    if (chain >= 0) report.calls[id].strip_rows = plan.chains[chain].strip_rows;
  }
  CountTextureLivesInSteps(account, std::ssize(plan.steps), report);
  SumUpHost(report);
  return report;
}

MemoryReport ReportPlannedMemory(const ProgramDef& program, const VmPlan& plan) {
  const VmAccount account = AccountVmMemory(program, plan);
  MemoryReport report = ReportDeclaredMemory(program);
  report.budget_bytes = plan.budget_bytes;
  static_cast<TotalMemory&>(report) = PlannedTotal(program, plan);
  DescribeAccount(program, account.memory, account.buffers, report);
  for (size_t id = 0; id < report.calls.size(); ++id) {
    const CallMemory& memory = account.memory.calls[id];
    report.calls[id].io_bytes = memory.io_bytes;
    if (memory.chain >= 0)
      report.calls[id].strip_rows = plan.prefix->plan.chains[memory.chain].strip_rows;
  }
  for (size_t id = 0; id < program.functions.size(); ++id) {
    report.function_peaks.push_back({program.functions[id].name, account.function_peak_bytes[id]});
  }
  for (const Port& input : program.inputs) {
    if (input.ranges.empty()) continue;
    report.notes.push_back(
        fmt::format("Input '{}' may have any shape in {}.", input.name, RangesText(input.ranges)));
  }
  report.notes.emplace_back("The program runs on the VM. Each size is the most that it can reach.");
  SumUpHost(report);
  return report;
}

MemoryReport ReportMeasuredMemory(const ProgramDef& program, const ProfileSamples& samples,
                                  int64_t io_bytes) {
  MemoryReport report = ReportDeclaredMemory(program);
  report.measured = true;
  report.threads = samples.conditions.threads;
  report.arena_bytes = samples.reserved_bytes;
  report.lower_bound_bytes = samples.peak_bytes;
  report.io_bytes = io_bytes;
  if (samples.peak_bytes < 0 || samples.reserved_bytes < 0)
    ThrowDevice("a measured size is negative");
  for (const CallSamples& call : samples.calls) {
    if (call.call < 0 || call.call >= std::ssize(report.calls)) {
      ThrowDevice("the measurement names a call that the program does not have");
    }
    MemoryRow& row = report.calls[call.call];
    row.workspace_bytes = call.workspace_bytes;
    row.io_bytes = call.io_bytes;
    row.live_bytes = call.live_bytes;
    row.step = 0;
    if (program.calls[call.call].def != nullptr) {
      const Layout layout = program.tensors[program.calls[call.call].outputs.front()].layout;
      row.output_shape = OnnxShape(call.output_shape, layout).ToString();
    }
    if (report.peak_call < 0 || call.live_bytes > report.calls[report.peak_call].live_bytes) {
      report.peak_call = call.call;
    }
  }
  for (const FunctionSamples& function : samples.functions) {
    if (function.function < 0 || function.function >= std::ssize(program.functions)) continue;
    report.function_peaks.push_back(
        {program.functions[function.function].name, function.peak_bytes});
  }
  if (report.peak_call >= 0) {
    report.peak_tensors = NamesOfTensors(program, TensorsHeldDuring(program, report.peak_call));
  }
  SumUpHost(report);
  return report;
}

}  // namespace lamina
