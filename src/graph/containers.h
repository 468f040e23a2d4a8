#pragma once

#include "graph/composite.h"

// The operators on sequences, optionals and maps. They have signatures, but no expansion of their
// own, since what they become depends on the nodes around them.
namespace lamina {

std::span<const Composite> ContainerComposites();
const Composite* FindContainerComposite(std::string_view name);  // Null if there is none.

inline constexpr std::string_view kSequenceMapOp = "SequenceMap";  // Its subgraph is the body.
inline constexpr std::string_view kZipMapOp = "ai.onnx.ml.ZipMap";
// (values, shapes or keys?, present?) makes the container that a model is given of its ports.
// `kind` is a Container::Kind, and `dims` the declared shape of a sequence's elements.
inline constexpr std::string_view kAssembleOp = "lamina.Assemble";

}  // namespace lamina
