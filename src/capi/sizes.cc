#include "capi/sizes.h"

#include <algorithm>

#include "capi/contents.h"
#include "program/plan/plan_arena.h"
#include "program/plan/total_memory.h"

namespace lamina::capi {
namespace {

int PlannedThreads(const ProgramDef& program) {
  if (program.plan) return program.plan->threads;
  return program.vm_plan ? program.vm_plan->threads : 1;
}

}  // namespace

DimRange RangeOfDim(const ProgramDef& program, const Port& port, int axis) {
  const int64_t dim = program.tensors[port.tensor].shape[axis];
  if (IsKnown(dim)) return {dim, dim};
  if (port.ranges.empty()) return {0, -1};
  const DimRange range = port.ranges[axis];
  return {range.least, range.has_limit() ? range.most : -1};
}

std::optional<int64_t> MaxInputBytes(const ProgramDef& program, size_t input) {
  const Port& port = program.inputs[input];
  const TensorDef& tensor = program.tensors[port.tensor];
  Shape largest = tensor.shape;
  for (int axis = 0; axis < largest.rank(); ++axis) {
    largest[axis] = RangeOfDim(program, port, axis).most;
  }
  if (!largest.is_static()) return std::nullopt;
  return ByteSize(tensor.dtype, largest);
}

std::optional<int64_t> MaxOutputBytes(const ProgramDef& program, size_t output) {
  const TensorId id = program.outputs[output].tensor;
  const TensorDef& tensor = program.tensors[id];
  if (tensor.shape.is_static()) return ByteSize(tensor.dtype, tensor.shape);
  if (!program.vm_plan) return std::nullopt;
  return std::max(program.vm_plan->tensors[id].size_bytes,
                  program.vm_plan->results[output].size_bytes);
}

int64_t StateRoomBytes(const ProgramDef& program, const State& state) {
  return RoundUp(MaxInputBytes(program, state.input).value_or(0), kAlignment);
}

InstanceSizes SizesFor(const ProgramDef& program, int threads) {
  if (threads < 0 || threads > kMaxThreads) {
    ThrowInvalid("the thread count is {}; it must be from 0 to {}", threads, kMaxThreads);
  }
  InstanceSizes sizes = {.threads = threads > 0 ? threads : PlannedThreads(program)};
  if (program.plan) {
    const StaticPlan plan = PlanForThreads(program, sizes.threads);
    sizes.executor_bytes = plan.arena_bytes;
    sizes.total = PlannedTotal(program, plan);
  } else if (program.vm_plan) {
    const VmPlan plan = LinkedContents().vm.plan(program, sizes.threads);
    sizes.executor_bytes = CheckedAdd(plan.arena_bytes, plan.output_bytes);
    sizes.total = LinkedContents().vm.total(program, plan);
  } else {
    sizes.total = UnplannedTotal(program);
  }
  sizes.executor_bytes = RoundUp(sizes.executor_bytes, kAlignment);
  sizes.memory_bytes = sizes.executor_bytes;
  for (const State& state : program.states) {
    sizes.memory_bytes = CheckedAdd(sizes.memory_bytes, StateRoomBytes(program, state));
  }
  return sizes;
}

}  // namespace lamina::capi
