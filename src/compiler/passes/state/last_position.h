#pragma once

#include "graph/graph.h"

namespace lamina {

// Cuts an output of [1, tokens, width] to its last token. The layers before it that treat each
// token alone then compute no other. It comes after fusion, whose patterns a cut would break.
void KeepLastPosition(Model& model, const std::string& output);

}  // namespace lamina
