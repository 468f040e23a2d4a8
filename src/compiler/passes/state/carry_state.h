#pragma once

#include <vector>

#include "base/tensor/carried_pairs.h"
#include "graph/graph.h"
#include "lamina/compiler.h"

namespace lamina {

std::vector<PortInfo> DescribeInputs(const Model& model);

// The pairs that were asked for, in a model whose types are known. Shapes are compared with those
// in `declared`, so that a cache that grows is a pair even if it was given a first shape.
std::vector<State> FindStates(const Model& model, const std::vector<PortInfo>& declared,
                              const BuildOptions& asked);

// Plans each state that has one fixed shape, by ending the main graph with its store. It comes
// after all other passes, since none knows that a store overwrites an input.
void PlanStates(Model& model, std::vector<State>& states);

}  // namespace lamina
