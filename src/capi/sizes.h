#pragma once

#include <optional>

#include "lamina/total_memory.h"
#include "program/program.h"

namespace lamina::capi {

// Nothing where it has no bound.
std::optional<int64_t> MaxInputBytes(const ProgramDef& program, size_t input);
std::optional<int64_t> MaxOutputBytes(const ProgramDef& program, size_t output);

// A dimension's sizes, with -1 as the most where there is no limit.
DimRange RangeOfDim(const ProgramDef& program, const Port& port, int axis);

// An instance's memory is one block: the executor's part, and then each state that has a bound.
struct InstanceSizes {
  int threads = 1;
  int64_t executor_bytes = 0;
  int64_t memory_bytes = 0;
  TotalMemory total;
};

int64_t StateRoomBytes(const ProgramDef& program, const State& state);

// 0 threads are those that the program was planned for.
InstanceSizes SizesFor(const ProgramDef& program, int threads);

}  // namespace lamina::capi
