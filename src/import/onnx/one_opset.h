#pragma once

#include "graph/graph.h"

namespace lamina::onnx {

// A node keeps the opset of its file, or has the newest if a pass made it, but a file has only one.
// This restates them all in the oldest that has every operator and per-channel scales, and gives
// it.
int MoveToOneOpset(Model& model);

}  // namespace lamina::onnx
