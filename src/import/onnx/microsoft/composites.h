#pragma once

#include <span>

#include "graph/composite.h"

// The operators that ONNX Runtime's optimisers and quantisers write, in terms of Lamina's own.
// Where its schemas and its CPU kernels differ, these follow the kernels.
namespace lamina::onnx {

const Composite* FindComposite(std::string_view name);  // Null if there is none.

// Each family is one file of this folder, which ends with its table.
std::span<const Composite> FusedLayerComposites();
std::span<const Composite> NormComposites();
std::span<const Composite> QuantizedComposites();
std::span<const Composite> AttentionComposites();
std::span<const Composite> DecoderComposites();
std::span<const Composite> TokenMixingComposites();

// The 8-bit operands of a matrix product. Zero points may be null.
struct CodedMatrix {
  Value* codes = nullptr;
  Value* scale = nullptr;
  Value* zero_point = nullptr;
};
// Their product in real numbers, as the main work, in the form that the integer kernels take over.
Value* AddCodedProduct(Expansion& e, const CodedMatrix& a, const CodedMatrix& b);

// [batch, length, heads * depth] as [batch, length, heads, depth], and back.
Value* AddHeadAxis(Expansion& e, Value* tensor, int64_t heads);
Value* RemoveHeadAxis(Expansion& e, Value* tensor);
// Swaps the length with the heads.
inline std::vector<int64_t> HeadsAndLengthSwapped() { return {0, 2, 1, 3}; }
// The attribute `name`, which must be positive.
int64_t HeadCount(const Expansion& e, std::string_view name);
// The factor of the scores, for a query whose last axis is one head. Where that is known only at
// run time, `query` is scaled instead.
float ScoreScale(Expansion& e, Value*& query);

}  // namespace lamina::onnx
