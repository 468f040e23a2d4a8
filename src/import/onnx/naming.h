#pragma once

#include "graph/graph.h"

namespace lamina::onnx {

// Gives every node its id, lists it in Model::layers, and makes the names of subgraphs and of the
// tensors inside them unique. Before this, Provenance::name holds the node's ONNX name, if any, and
// a subgraph is named after its role ("then", "body") or its function.
void AssignIds(Model& model);

// Adds a step of `node`'s work before it, once ids are assigned, and returns the step's output.
Value* AddBefore(Model& model, Node& node, std::string name, std::string_view op,
                 std::vector<Value*> inputs, Attributes attributes = {});

// Layer::scope, from the list in which PyTorch's dynamo exporter gives a node's modules and then
// its operation: "['', 'layers.0', 'layers.0.q_proj', 'linear']" is "/layers.0/q_proj/linear".
std::string PathOfScopes(std::string_view list);

}  // namespace lamina::onnx
