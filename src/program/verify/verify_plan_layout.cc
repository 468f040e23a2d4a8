#include "program/verify/verify_plan_layout.h"

#include "ops/forms/rows.h"
#include "planner/check_packing.h"
#include "program/plan/strips.h"
#include "program/state.h"

namespace lamina {
namespace {

// The bytes of a tensor: runs of `run` bytes, `stride` apart, from `begin` until `end`.
struct Footprint {
  int64_t begin = 0;
  int64_t end = 0;
  int64_t run = 0;
  int64_t stride = 0;  // 0: one run.
};

Footprint FootprintOf(const TensorDef& tensor, const Placement& placement) {
  int64_t bytes = TensorBytes(tensor);
  if (placement.window_rows != 0) bytes = CheckedMul(RowBytes(tensor), placement.window_rows);
  Footprint footprint{.begin = placement.offset_bytes, .run = bytes};
  if (placement.pitch != 0) {
    footprint.run = tensor.shape.back() * ElementSize(tensor.dtype);
    footprint.stride = CheckedMul(placement.pitch, ElementSize(tensor.dtype));
    bytes = CheckedAdd(CheckedMul(bytes / footprint.run - 1, footprint.stride), footprint.run);
  }
  footprint.end = CheckedAdd(footprint.begin, bytes);
  return footprint;
}

void RequireStatic(const ProgramDef& program) {
  const auto check = [&](TensorId id) {
    if (id != kNoTensor && !program.tensors[id].shape.is_static()) {
      ThrowInvalid("the shape of '{}' is not known before running", program.tensors[id].name);
    }
  };
  for (const Port& port : program.inputs) check(port.tensor);
  for (const Port& port : program.outputs) check(port.tensor);
  for (const Call& call : program.calls) {
    if (call.def == nullptr || call.variant == nullptr || call.def->bound != nullptr) {
      ThrowInvalid("layer '{}' can run only on the VM", call.provenance.name);
    }
    for (const TensorId id : call.inputs) check(id);
    for (const TensorId id : call.outputs) check(id);
  }
}

void CheckStepsAndChains(const ProgramDef& program, const StaticPlan& plan) {
  CallId previous = -1;
  for (const Step& step : plan.steps) {
    if (step.call <= previous || step.call >= std::ssize(program.calls)) {
      ThrowInvalid("a step names call {}, which is out of order or does not exist", step.call);
    }
    if (step.workspace_buffer < -1 || step.workspace_buffer >= std::ssize(plan.buffers)) {
      ThrowInvalid("a step names buffer {}, which does not exist", step.workspace_buffer);
    }
    previous = step.call;
  }
  int64_t free_step = 0;
  for (const Chain& chain : plan.chains) {
    if (chain.first_step < free_step || chain.step_count < 1 ||
        chain.step_count > std::ssize(plan.steps) - chain.first_step) {
      ThrowInvalid("the chain at step {} is out of order or out of range", chain.first_step);
    }
    free_step = chain.first_step + chain.step_count;
  }
}

void CheckBuffers(const StaticPlan& plan) {
  if (plan.arena_bytes < 0 || plan.arena_bytes > plan.budget_bytes.value_or(plan.arena_bytes)) {
    ThrowInvalid("the arena's size, {} bytes, is negative or over its budget", plan.arena_bytes);
  }
  std::vector<Block> blocks;
  std::vector<int64_t> offsets;
  for (const Buffer& buffer : plan.buffers) {
    if (buffer.lower < 0 || buffer.lower >= buffer.upper || buffer.upper > std::ssize(plan.steps)) {
      ThrowInvalid("buffer '{}' is alive on steps that do not exist", buffer.name);
    }
    blocks.push_back({buffer.lower, buffer.upper, buffer.size_bytes, kAlignment});
    offsets.push_back(buffer.offset_bytes);
  }
  CheckPacking(blocks, offsets, plan.arena_bytes,
               [&](size_t index) { return plan.buffers[index].name; });
}

// -1 if there is no such storage.
int64_t StorageBytes(const ProgramDef& program, const StaticPlan& plan,
                     const Placement& placement) {
  const auto index = static_cast<size_t>(placement.index);
  const auto port_bytes = [&](const std::vector<Port>& ports) {
    return index < ports.size() ? TensorBytes(program.tensors[ports[index].tensor]) : -1;
  };
  switch (placement.region) {
    case Region::kInput:
      return port_bytes(program.inputs);
    case Region::kOutput:
      return port_bytes(program.outputs);
    case Region::kArena:
      return index < plan.buffers.size() ? plan.buffers[index].size_bytes : -1;
    default:
      return -1;
  }
}

void CheckPlacement(const ProgramDef& program, const StaticPlan& plan, TensorId id) {
  const TensorDef& tensor = program.tensors[id];
  const Placement& placement = plan.placements[id];
  const Shape& shape = tensor.shape;
  const bool on_device = tensor.device != DeviceKind::kCpu;
  if (placement.region != Region::kNone && on_device != (placement.region == Region::kTexture)) {
    ThrowInvalid("'{}' is placed in another device's memory", tensor.name);
  }
  if (placement.region == Region::kNone || on_device) {
    if (placement.pitch == 0 && placement.window_rows == 0) return;
    ThrowInvalid("'{}' has a pitch or a window, but no place in the host's memory", tensor.name);
  }
  if (tensor.is_constant || !shape.is_static() || TensorBytes(tensor) == 0) {
    ThrowInvalid("'{}' has a place, although it is constant, empty or dynamic", tensor.name);
  }
  if (placement.pitch != 0 && (shape.rank() == 0 || placement.pitch < shape.back())) {
    ThrowInvalid("'{}' has a pitch shorter than its last axis", tensor.name);
  }
  if (placement.window_rows != 0 &&
      (placement.region != Region::kArena || placement.pitch != 0 || placement.window_rows < 0 ||
       placement.window_rows > RowCount(shape))) {
    ThrowInvalid("'{}' cannot have a window of {} rows", tensor.name, placement.window_rows);
  }
  if (placement.offset_bytes < 0 ||
      FootprintOf(tensor, placement).end > StorageBytes(program, plan, placement)) {
    ThrowInvalid("'{}' lies outside its storage", tensor.name);
  }
  // The caller's inputs are aligned only for their own type.
  const bool retyped =
      placement.region == Region::kInput &&
      program.tensors[program.inputs[placement.index].tensor].dtype != tensor.dtype;
  if (retyped || placement.offset_bytes % ElementAlignment(tensor.dtype) != 0) {
    ThrowInvalid("'{}' is not aligned for its type", tensor.name);
  }
}

void CheckPorts(const ProgramDef& program, const StaticPlan& plan) {
  for (int32_t index = 0; index < std::ssize(program.inputs); ++index) {
    const Port& input = program.inputs[index];
    const Placement& placement = plan.placements[input.tensor];
    if (TensorBytes(program.tensors[input.tensor]) == 0) continue;
    if (placement.region != Region::kInput || placement.index != index || placement.pitch != 0) {
      ThrowInvalid("input '{}' is not read from the caller's memory", input.name);
    }
  }
  for (const Port& output : program.outputs) {
    const Placement& placement = plan.placements[output.tensor];
    if (placement.region == Region::kArena || placement.region == Region::kTexture ||
        placement.pitch != 0) {
      ThrowInvalid("output '{}' is not dense, or does not outlast the run", output.name);
    }
  }
}

void CheckStates(const ProgramDef& program, const StaticPlan& plan) {
  for (const State& state : program.states) {
    const TensorId stored = program.outputs[state.output].tensor;
    const Placement& placement = plan.placements[stored];
    if (!state.is_planned || TensorBytes(program.tensors[stored]) == 0) continue;
    if (placement.region != Region::kInput || placement.index != state.input) {
      ThrowInvalid("the state '{}' is not stored in its own memory",
                   program.inputs[state.input].name);
    }
  }
}

void CheckWorkspaceIsApart(const StaticPlan& plan) {
  std::vector<bool> is_workspace(plan.buffers.size());
  for (const Step& step : plan.steps) {
    if (step.workspace_buffer >= 0) is_workspace[step.workspace_buffer] = true;
  }
  for (const Placement& placement : plan.placements) {
    if (placement.region == Region::kArena && is_workspace[placement.index]) {
      ThrowInvalid("buffer '{}' holds both workspace and tensors",
                   plan.buffers[placement.index].name);
    }
  }
}

}  // namespace

void VerifyPlanLayout(const ProgramDef& program, const StaticPlan& plan) {
  if (plan.threads < 1 || plan.threads > kMaxThreads)
    ThrowInvalid("it is for {} threads", plan.threads);
  if (plan.placements.size() != program.tensors.size()) {
    ThrowInvalid("it places {} tensors, of {}", plan.placements.size(), program.tensors.size());
  }
  RequireStatic(program);
  CheckStepsAndChains(program, plan);
  CheckBuffers(plan);
  for (TensorId id = 0; id < std::ssize(program.tensors); ++id) CheckPlacement(program, plan, id);
  CheckPorts(program, plan);
  CheckStates(program, plan);
  CheckWorkspaceIsApart(plan);
}

bool MayShareBytes(const ProgramDef& program, const StaticPlan& plan, TensorId a, TensorId b) {
  Footprint low = FootprintOf(program.tensors[a], plan.placements[a]);
  Footprint high = FootprintOf(program.tensors[b], plan.placements[b]);
  if (high.begin < low.begin) std::swap(low, high);
  if (low.end <= high.begin) return false;
  if (low.stride == 0 || low.stride != high.stride) return true;
  // With equal strides, the runs of one may fall between those of the other.
  const int64_t phase = (high.begin - low.begin) % low.stride;
  return phase < low.run || high.run > low.stride - phase;
}

}  // namespace lamina
