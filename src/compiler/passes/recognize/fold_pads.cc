#include "compiler/passes/passes.h"
#include "compiler/rewrite.h"
#include "ops/forms/quantized.h"

namespace lamina {
namespace {

// The spatial pads, as Conv lists them, of a Pad that adds zeros around an image and nothing else.
// In a quantised image, `zero` is the zero point. `transpose`, if not null, follows the Pad.
std::optional<IntVector> SpatialZeroPads(const Node& pad, std::optional<double> zero,
                                         const Node* transpose) {
  std::optional<IntVector> pads = ListOperand(pad, "pads", 1);
  const bool fills_zeros =
      pad.attrs.String("mode", "constant") == "constant" && zero &&
      (pad.input(2) != nullptr ? ScalarOf(pad.input(2)) : pad.attrs.Float("value", 0)) == zero;
  if (!pads || pads->size() < 6 || !fills_zeros || pad.input(3) != nullptr) return std::nullopt;
  const size_t rank = pads->size() / 2;
  if (transpose != nullptr) {
    const IntVector order = PermutationOf(*transpose);
    const IntVector before = *pads;
    for (size_t index = 0; index < before.size(); ++index) {
      (*pads)[index] = before[index / rank * rank + order[index % rank]];
    }
  }
  IntVector spatial;
  for (size_t index = 0; index < pads->size(); ++index) {
    const int64_t amount = (*pads)[index];
    const bool is_spatial = index % rank >= 2;
    if (amount < 0 || (!is_spatial && amount != 0)) return std::nullopt;
    if (is_spatial) spatial.push_back(amount);
  }
  return spatial;
}

bool PoolCanTakePads(const Node& pool, const IntVector& pads) {
  // It ignores its padding. Even after a Relu that differs from zeros, in a window of NaNs.
  if (pool.op == "MaxPool") return false;
  const std::span<const int64_t> kernel = pool.attrs.Ints("kernel_shape");
  for (size_t index = 0; index < pads.size(); ++index) {
    if (kernel.size() * 2 != pads.size() || pads[index] >= kernel[index % kernel.size()])
      return false;
  }
  for (const int64_t own_pad : pool.attrs.Ints("pads")) {
    if (own_pad != 0) return false;
  }
  return !pool.attrs.Flag("ceil_mode") && !pool.attrs.Has("dilations");
}

bool FoldPadInto(Model& model, Node& window) {
  Node* transpose = ExclusiveProducerIf(window.input(0), "Transpose", window);
  Node& reader = transpose != nullptr ? *transpose : window;
  Node* pad = ProducerIf(reader.input(0), "Pad");
  if (pad == nullptr) return false;
  const auto decline = [&](std::string reason) {
    return model.Decline(*pad, "fold a pad", std::move(reason));
  };
  if (SoleUserIf(pad->output(), reader.op) != &reader) return decline(kNotClosed);
  const Value* zero_point = window.input(fused::kQuantXZeroPoint);
  std::optional<IntVector> pads =
      SpatialZeroPads(*pad, zero_point != nullptr ? ScalarOf(zero_point) : 0, transpose);
  if (!pads) return decline("it does more than add a fixed border of zeros");
  const std::string_view auto_pad = window.attrs.String("auto_pad", "NOTSET");
  const std::span<const int64_t> own_pads = window.attrs.Ints("pads");
  if (auto_pad.starts_with("SAME") ||
      (!own_pads.empty() && (own_pads.size() != pads->size() || auto_pad == "VALID")) ||
      (window.op.ends_with("Pool") && !PoolCanTakePads(window, *pads))) {
    return decline("the next layer's own padding would mean something else");
  }
  for (size_t index = 0; index < own_pads.size(); ++index) {
    (*pads)[index] = CheckedAdd((*pads)[index], own_pads[index]);
  }
  window.attrs.Erase("auto_pad");
  window.attrs.SetInts("pads", *pads);
  if (window.op == "AveragePool") window.attrs.Set("count_include_pad", int64_t{1});
  reader.SetInput(0, pad->input(0));
  if (transpose != nullptr) InferNode(*transpose);
  model.Absorb(&window, pad);
  return true;
}

}  // namespace

void FoldPadBefore(Model& model, Node& node) {
  if (node.op == "Conv" || node.op == fused::kQuantizedConv || node.op == "AveragePool" ||
      node.op == "MaxPool")
    FoldPadInto(model, node);
}

void FoldPads(Model& model) {
  model.ForEachNode([&](Node& node) { FoldPadBefore(model, node); });
}

}  // namespace lamina
