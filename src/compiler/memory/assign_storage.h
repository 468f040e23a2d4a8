#pragma once

#include "program/program.h"

namespace lamina {

// Consecutive calls that are to run strip by strip.
struct ChainChoice {
  CallId first = 0;
  int32_t count = 0;
  int64_t strip_rows = 0;
};

// When a concatenation, split or slice that could be an alias is made one.
enum class NestingRule { kIfPeakHolds, kAlways, kNever };

// Decides which tensors share storage: views, work done in place, and nested parts. The plan still
// needs PackArena. Chains are in order.
StaticPlan AssignStorage(const ProgramDef& program, std::span<const ChainChoice> chains,
                         int threads, NestingRule rule = NestingRule::kIfPeakHolds);

}  // namespace lamina
