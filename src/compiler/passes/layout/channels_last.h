#pragma once

#include "compiler/rewrite.h"

// A node goes channels-last by having its images wrapped in transposes. Where one such node feeds
// another they cancel, so only those at the edges of a channels-last region remain.
namespace lamina {

IntVector ToChannelsLast(int rank);
IntVector ToChannelsFirst(int rank);

// The channels-last tensor that `value` is a transposed copy of, or null.
Value* ChannelsLastSource(const Value* value);

// Has the node read a channels-last version of an input of the given rank.
void MakeInputChannelsLast(Model& model, Node& node, int input, int rank);
// Has the node write an output channels-last, and transposes that for the existing users.
void MakeOutputChannelsLast(Model& model, Node& node, int output, int rank);

}  // namespace lamina
