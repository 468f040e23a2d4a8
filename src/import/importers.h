#pragma once

#include "import/onnx/import.h"

namespace lamina {

// Whether `path` names a built-in model, as "demo:resnet18" does, and so no file.
bool IsDemoPath(std::string_view path);

// Reads a model with the importer that its contents call for. The arguments are those of ImportOnnx
// and ImportTflite.
std::unique_ptr<Model> ImportModel(const SharedBytes& file, const std::string& path,
                                   const Registry& registry, UnsupportedLayers* unsupported,
                                   const FileOpener& open = MapFile,
                                   std::string_view signature = {});

// The other files from which that importer would read the model's data.
std::vector<std::string> ExternalFiles(const SharedBytes& file, const std::string& path);

}  // namespace lamina
