#pragma once

#include "program/plan/plan_account.h"

namespace lamina {

// What a program with a plan for the VM takes at most. A step is a call.
struct VmAccount {
  MemoryAccount memory;
  std::vector<Buffer> buffers;               // Those in the arena.
  std::vector<int64_t> function_peak_bytes;  // By FunctionId.
};

// `plan` is the program's own, or what VmPlanForThreads made of it.
VmAccount AccountVmMemory(const ProgramDef& program, const VmPlan& plan);

// The largest inputs, and the space for the outputs.
int64_t VmIoBytes(const ProgramDef& program, const VmPlan& plan);

}  // namespace lamina
