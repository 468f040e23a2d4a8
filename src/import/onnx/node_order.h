#pragma once

#include <string>
#include <vector>

#include "import/onnx/proto.h"

namespace lamina::onnx {

// The graph's nodes, each after those whose outputs it or its subgraphs read, and otherwise in the
// file's order. Throws if they form a cycle.
std::vector<const NodeProto*> SortNodes(const GraphProto& graph);

// How messages refer to a node before it has an id.
std::string DescribeNode(const NodeProto& node);

}  // namespace lamina::onnx
