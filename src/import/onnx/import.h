#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/file.h"
#include "graph/graph.h"
#include "import/unsupported.h"
#include "kernels/registry.h"

namespace lamina {

// Gives the contents of a file of external data.
using FileOpener = std::function<SharedBytes(const std::string& path)>;

// Reads an ONNX model. `path` is where the bytes came from, for messages and external data; it is
// empty for a model that was never a file. Node outputs have no types until they are inferred.
// Their definitions belong to `registry`, which must outlive the model.
// All unsupported operators are reported at once, in one error; or in `unsupported`, if that is
// given, and a model that has any must then not be compiled.
std::unique_ptr<Model> ImportOnnx(const SharedBytes& file, const std::string& path,
                                  const Registry& registry = *BuiltInRegistry(),
                                  UnsupportedLayers* unsupported = nullptr,
                                  const FileOpener& open = MapFile);

// The files that hold the model's external data, in the order of their names in the model.
std::vector<std::string> OnnxExternalFiles(const SharedBytes& file, const std::string& path);

// Reads a serialised TensorProto, as in ONNX's test data.
Tensor ImportOnnxTensor(const SharedBytes& file);

// The built-in model behind "demo:NAME", with seeded random weights.
std::unique_ptr<Model> BuildDemoModel(std::string_view name);

}  // namespace lamina
