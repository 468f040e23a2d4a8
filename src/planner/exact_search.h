#pragma once

#include "planner/timeline.h"

namespace lamina {

struct SearchResult {
  Verdict verdict = Verdict::kNotReached;
  std::vector<int64_t> offsets;  // By block, if they fit.
};

// Searches every packing of the timeline's blocks that is no higher than `capacity`, until it finds
// one or `work` runs out, and subtracts what it used.
SearchResult SearchPacking(const Timeline& timeline, int64_t capacity, int64_t& work);

}  // namespace lamina
