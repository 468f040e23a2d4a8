#pragma once

#include <map>
#include <optional>

#include "compiler/rewrite.h"
#include "ops/forms/quantized.h"

// What the steps of FuseQuantized share.
namespace lamina {

// The kernels multiply up to three scales together, which must neither overflow nor underflow.
inline constexpr double kLargestScale = 0x1p40;
inline bool IsUsualScale(double scale) {
  return scale >= 1 / kLargestScale && scale <= kLargestScale;
}

// The quantiser of a QuantizeLinear or DequantizeLinear between float32 and bytes, if it is one
// usual constant for the whole tensor. `node` may be null, or any other operator.
std::optional<Quantizer> UniformQuantizerOf(const Node* node);

// A float tensor, as the bytes that it was dequantised from.
struct CodedValue {
  Value* codes = nullptr;
  Quantizer quantizer;
  Node* dequantize = nullptr;
};
std::optional<CodedValue> CodedValueOf(const Value* value);

// The value of a constant, or of a DequantizeLinear of constants; otherwise an undefined tensor.
Tensor DequantizedConstant(const Value* value);

// `user` now does the work of `nodes` itself, and has stopped reading them. Those that nothing else
// reads become part of it, or count as folded if their inputs are constant. Later nodes come first.
void TakeOverWork(Model& model, Node& user, const std::vector<Node*>& nodes);

// Adds a QuantizeLinear or DequantizeLinear, which shares the layers of `owner`, even of constants.
Node& InsertConversion(Node& owner, Node* before, std::string_view op,
                       const std::vector<Value*>& inputs, Value* output,
                       Attributes attributes = {});

// The steps. Rewrites QLinearConv and its kin as float operators between conversions.
void ExpandQuantizedOperator(Model& model, Node& node);
// Makes a convolution or product of quantised operands into a fused one with a real result.
// Layers with tied weights share the rearranged copy, which is listed by original and
// transposition.
using SignedWeightCache = std::map<std::pair<const Value*, bool>, Value*>;
void FuseQuantizedLayer(Model& model, Node& node, SignedWeightCache& cache);
// If a QuantizeLinear's input is an elementwise function of one tensor of bytes, replaces the lot
// by a table, or by nothing. Returns whether it did.
bool TabulateQuantized(Model& model, Node& quantize);

}  // namespace lamina
