#pragma once

#include <vector>

#include "graph/graph.h"

namespace lamina {

// For each of a graph's inputs, the length of the shortest table that it indexes, or 0.
std::vector<int64_t> InputIndexLimits(const Graph& graph);

}  // namespace lamina
