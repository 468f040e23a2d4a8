#pragma once

#include "program/program.h"

namespace lamina {

// Consecutive calls that are to run strip by strip.
struct ChainChoice {
  CallId first = 0;
  int32_t count = 0;
  int64_t strip_rows = 0;
};

// Decides which tensors share storage: views, work done in place, and concatenations and splits in
// place wherever that does not raise the peak. The plan still needs PackArena. Chains are in order.
StaticPlan AssignStorage(const ProgramDef& program, std::span<const ChainChoice> chains,
                         int threads);

}  // namespace lamina
