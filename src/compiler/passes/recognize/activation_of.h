#pragma once

#include <optional>

#include "graph/graph.h"
#include "ops/activation.h"

namespace lamina {

// The activation that an ONNX node applies to its first input, if it is one.
std::optional<Activation> ActivationOf(const Node& node);

}  // namespace lamina
