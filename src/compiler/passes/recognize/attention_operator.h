#pragma once

#include "compiler/passes/passes.h"

namespace lamina {

inline constexpr std::string_view kFuseAttention = "fuse attention";

// Makes ONNX's Attention into lamina.Attention, or says why not.
void LowerAttentionOperator(Model& model, Node& node, AttentionForms forms);

}  // namespace lamina
