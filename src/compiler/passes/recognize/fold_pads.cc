#include "compiler/passes/passes.h"
#include "compiler/rewrite.h"
#include "ops/forms/quantized.h"

namespace lamina {
namespace {

// The spatial pads, as Conv lists them, of a Pad that adds zeros around an image and nothing else.
// In a quantised image, `zero` is the zero point.
std::optional<IntVector> SpatialZeroPads(const Node& pad, std::optional<double> zero) {
  const std::optional<IntVector> pads = ListOperand(pad, "pads", 1);
  const bool fills_zeros =
      pad.attrs.String("mode", "constant") == "constant" && zero &&
      (pad.input(2) != nullptr ? ScalarOf(pad.input(2)) : pad.attrs.Float("value", 0)) == zero;
  if (!pads || pads->size() < 6 || !fills_zeros || pad.input(3) != nullptr) return std::nullopt;
  const size_t rank = pads->size() / 2;
  IntVector spatial;
  for (size_t index = 0; index < pads->size(); ++index) {
    const int64_t amount = (*pads)[index];
    const bool is_spatial = index % rank >= 2;
    if (amount < 0 || (!is_spatial && amount != 0)) return std::nullopt;
    if (is_spatial) spatial.push_back(amount);
  }
  return spatial;
}

bool PoolCanTakePads(const Node& pool, const Node& pad, const IntVector& pads) {
  const std::span<const int64_t> kernel = pool.attrs.Ints("kernel_shape");
  for (size_t index = 0; index < pads.size(); ++index) {
    if (kernel.size() * 2 != pads.size() || pads[index] >= kernel[index % kernel.size()])
      return false;
  }
  for (const int64_t own_pad : pool.attrs.Ints("pads")) {
    if (own_pad != 0) return false;
  }
  if (pool.attrs.Flag("ceil_mode") || pool.attrs.Has("dilations")) return false;
  // MaxPool ignores its padding, which is the same as zeros only if nothing is negative.
  return pool.op == "AveragePool" ||
         (pool.outputs().size() == 1 && ProducerIf(pad.input(0), "Relu") != nullptr);
}

void FoldPadInto(Model& model, Node& window) {
  Node* pad = ExclusiveProducerIf(window.input(0), "Pad", window);
  if (pad == nullptr || pad->output()->uses().size() != 1) return;
  const Value* zero_point = window.input(fused::kQuantXZeroPoint);
  std::optional<IntVector> pads =
      SpatialZeroPads(*pad, zero_point != nullptr ? ScalarOf(zero_point) : 0);
  const std::string_view auto_pad = window.attrs.String("auto_pad", "NOTSET");
  if (!pads || auto_pad.starts_with("SAME")) return;
  if (window.op.ends_with("Pool") && !PoolCanTakePads(window, *pad, *pads)) return;

  const std::span<const int64_t> own_pads = window.attrs.Ints("pads");
  if (!own_pads.empty() && (own_pads.size() != pads->size() || auto_pad == "VALID")) return;
  for (size_t index = 0; index < own_pads.size(); ++index) {
    (*pads)[index] = CheckedAdd((*pads)[index], own_pads[index]);
  }
  window.attrs.Erase("auto_pad");
  window.attrs.SetInts("pads", *pads);
  if (window.op == "AveragePool") window.attrs.Set("count_include_pad", int64_t{1});
  window.SetInput(0, pad->input(0));
  model.Absorb(&window, pad);
}

}  // namespace

void FoldPads(Model& model) {
  model.ForEachNode([&](Node& node) {
    if (node.op == "Conv" || node.op == fused::kQuantizedConv || node.op == "AveragePool" ||
        node.op == "MaxPool")
      FoldPadInto(model, node);
  });
}

}  // namespace lamina
