#pragma once

#include "graph/graph.h"

namespace lamina::onnx {

// Gives every node its id, lists it in Model::layers, and makes the names of subgraphs and of the
// tensors inside them unique. Before this, Provenance::name holds the node's ONNX name, if any, and
// a subgraph is named after its role ("then", "body") or its function.
void AssignIds(Model& model);

}  // namespace lamina::onnx
