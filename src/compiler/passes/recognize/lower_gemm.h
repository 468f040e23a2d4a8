#pragma once

#include "graph/graph.h"

namespace lamina {

// Makes a float32 Gemm a lamina.MatMul. Alpha and the bias become a Mul and an Add after it, which
// FuseEpilogues takes back in wherever it may.
void LowerGemm(Model& model, Node& gemm);

}  // namespace lamina
