#pragma once

#include <memory>
#include <string>

#include "base/file.h"
#include "graph/graph.h"

namespace lamina {

// Reads an ONNX model. `path` is where the bytes came from, for messages and external data; it is
// empty for a model that was never a file. Node outputs have no types until they are inferred.
// All unsupported operators are reported at once, in one error.
std::unique_ptr<Model> ImportOnnx(const SharedBytes& file, const std::string& path);

// Reads a serialised TensorProto, as in ONNX's test data.
Tensor ImportOnnxTensor(const SharedBytes& file);

// The built-in model behind "demo:NAME", with seeded random weights.
std::unique_ptr<Model> BuildDemoModel(std::string_view name);

}  // namespace lamina
