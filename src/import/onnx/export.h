#pragma once

#include <string>

#include "graph/graph.h"

namespace lamina {

// The bytes of an ONNX file. The model must be normalised, and its values' names unique. Throws if
// it holds one of Lamina's own operators, or is too large for protobuf.
std::string ExportOnnx(const Model& model);

}  // namespace lamina
