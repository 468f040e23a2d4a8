#pragma once

#include "graph/graph.h"

// Restates old versions of operators in the terms of those that Lamina defines.
namespace lamina::onnx {

// For a node from before the oldest opset. Most operators have kept their meaning since; for those
// that have not, this throws.
void RaiseToOldestOpset(Node& node);

// Completes the nodes that broadcast along a given axis. Ids must have been assigned.
void AlignOldBroadcasts(Model& model);

// Opset 8's Scan has a leading batch axis, so it becomes a Scan over that axis around a plain one.
// Ids must have been assigned.
void NestBatchedScans(Model& model);

}  // namespace lamina::onnx
