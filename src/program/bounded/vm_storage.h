#pragma once

#include <span>
#include <vector>

#include "planner/packing.h"
#include "program/program.h"

namespace lamina {

// Memory that the VM takes for a tensor, a workspace or a copied result, and passes on to views,
// to the results of branches and to outputs that work in place.
struct VmBuffer {
  enum class Kind { kTensor, kCarried, kWorkspace, kResult };

  Kind kind = Kind::kTensor;
  int32_t owner = 0;  // A tensor, for the first two kinds; a call; or a model output.
  int32_t lower = 0;  // It is held on steps [lower, upper).
  int32_t upper = 0;
  bool leaves_model = false;
  std::vector<TensorId> tensors;  // All that may lie in it.
};

// Which memory the bytecode holds when, whatever its branches and trips. A step is a call, with the
// steps of a branch or body after that of their caller.
struct VmStorage {
  std::vector<VmBuffer> buffers;
  std::vector<CallId> steps;
  std::vector<int32_t> overwritten_inputs;  // As in VmPlan.
  std::vector<TimeSpan> tensor_steps;       // By TensorId: when its register is set.
  std::vector<TimeSpan> function_steps;
};

// `may_overwrite` has, for each call, the inputs that output 0 can replace if nothing else needs
// them. The code must have been verified.
VmStorage TraceVmStorage(const ProgramDef& program, std::span<const InputSet> may_overwrite,
                         int32_t prefix_calls);
// With the overwriting that the plan asks for, as far as it is allowed.
VmStorage TraceVmStorage(const ProgramDef& program, const VmPlan& plan);

Slot& SlotOf(VmPlan& plan, const VmBuffer& buffer);
const Slot& SlotOf(const VmPlan& plan, const VmBuffer& buffer);
int64_t BufferBytes(const VmPlan& plan, const VmBuffer& buffer);  // A multiple of kAlignment.
std::string BufferName(const ProgramDef& program, const VmBuffer& buffer);

}  // namespace lamina
