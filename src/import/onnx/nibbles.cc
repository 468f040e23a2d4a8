#include "import/onnx/nibbles.h"

#include "import/onnx/naming.h"
#include "ops/forms/blocks.h"

namespace lamina::onnx {
namespace {

// Unlike a table of bytes, one of these types has the zero point 0, as in DequantizeLinear.
void SplitGatherOfNibbles(Model& model, Node& node) {
  if (node.input(kNBitsScales) == nullptr) ThrowInvalid("{} has no scales", Describe(node));
  Value* table = AddBefore(model, node, node.provenance.name + ":table", "DequantizeLinear",
                           {node.input(0), node.input(kNBitsScales), node.input(kNBitsZeroPoints)},
                           {{"axis", node.attrs.Int("quantize_axis", 1)},
                            {"block_size", node.attrs.Int("block_size", 128)}});
  node.SetOp("Gather", {{"axis", node.attrs.Int("gather_axis", 0)}});
  node.SetInputs({table, node.input(1)});
}

}  // namespace

void CheckNibbleInputs(const Node& node, const NibbleWeights& weights) {
  const bool gathers = node.op == kGatherBlockQuantizedOp;
  const bool dequantizes = gathers || node.op == "DequantizeLinear";
  for (int index = 0; index < node.input_count(); ++index) {
    const auto weight = weights.find(node.input(index));
    if (weight == weights.end()) continue;
    const bool are_codes = index == 0 || (index == (gathers ? kNBitsZeroPoints : 2) &&
                                          weights.contains(node.input(0)));
    if (!dequantizes || !are_codes) {
      ThrowUnsupported("'{}' is {}, and such a weight can only be dequantised",
                       node.input(index)->name, DTypeName(weight->second.dtype));
    }
  }
}

void UnpackNibbleInputs(Model& model, const NibbleWeights& weights) {
  if (weights.empty()) return;
  model.ForEachNode([&](Node& node) {
    const bool gathers = node.op == kGatherBlockQuantizedOp && weights.contains(node.input(0));
    for (int index = 0; index < node.input_count(); ++index) {
      Value* bytes = node.input(index);
      const auto weight = weights.find(bytes);
      if (weight == weights.end()) continue;
      Attributes attributes = {{"signed", int64_t{weight->second.dtype == kInt4 ? 1 : 0}}};
      const Shape& shape = weight->second.shape;
      attributes.SetInts("shape", {shape.begin(), shape.end()});
      node.SetInput(index, AddBefore(model, node, bytes->name + ":unpacked", fused::kUnpackNibbles,
                                     {bytes}, std::move(attributes)));
    }
    if (gathers) SplitGatherOfNibbles(model, node);
  });
}

}  // namespace lamina::onnx
