#pragma once

#include "graph/graph.h"

namespace lamina::onnx {

// Some of ONNX Runtime's operators share attributes with ONNX's, but read them differently. This
// rewrites those, so that they say the same by ONNX's rules.
void RespellMicrosoftAttributes(Node& node);

}  // namespace lamina::onnx
