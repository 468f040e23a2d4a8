#pragma once

#include "base/file.h"
#include "graph/graph.h"
#include "import/unsupported.h"

namespace lamina {

bool LooksLikeTflite(std::span<const std::byte> bytes);

// Reads a TFLite model: the subgraph of the signature with this key or, with none, the first. The
// other arguments and the result are as for ImportOnnx.
std::unique_ptr<Model> ImportTflite(const SharedBytes& file, const std::string& path,
                                    std::string_view signature = {},
                                    UnsupportedLayers* unsupported = nullptr);

}  // namespace lamina
