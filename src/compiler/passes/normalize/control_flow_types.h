#pragma once

#include "graph/graph.h"

// The shape rules of the nodes that hold subgraphs. Each comes in two halves, for before and after
// the subgraph's own nodes are inferred.
namespace lamina {

// Checks the node's operands against its subgraphs, and types the subgraphs' inputs as they are on
// the first trip.
void TypeSubgraphInputs(Node& node);

// Makes the inputs that a Loop or Scan carries general enough for the body's outputs too. Returns
// whether any changed, in which case the body must be inferred again.
bool WidenCarriedInputs(Node& node);
// The same without looking at the body: nothing is assumed about the carried shapes.
void ForgetCarriedShapes(Node& node);

void TypeOutputsFromSubgraphs(Node& node);

// The operator that stands in for a branch which cannot run on the compiled shapes.
inline constexpr std::string_view kFailOp = "lamina.Fail";

}  // namespace lamina
