#pragma once

#include "graph/graph.h"

namespace lamina {

// ShuffleNet splits the channels into groups, swaps those two axes and merges them again. If
// `split` begins that, on an image that is already channels-last, the three nodes are made to work
// on the last axis instead. Returns whether they were.
bool FollowChannelShuffle(Model& model, Node& split);

}  // namespace lamina
