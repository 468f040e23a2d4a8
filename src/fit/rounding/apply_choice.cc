#include "fit/rounding/apply_choice.h"

#include <algorithm>

#include "compiler/passes/passes.h"
#include "compiler/rewrite.h"
#include "fit/layers/byte_regions.h"

namespace lamina::fit {
namespace {

// The operands of MatMulNBits, and of GatherBlockQuantized.
struct PackedBlocks {
  Value* codes = nullptr;  // [channels, blocks, bytes].
  Value* scales = nullptr;
  int64_t bits = 0;
  int64_t block = 0;
};

// ONNX Runtime takes only powers of two up to 256. Lamina merges a row's blocks again.
int64_t BlockForRowScale(int64_t depth) {
  int64_t block = 256;
  while (block > kBlockSize && depth % block != 0) block /= 2;
  return block;
}

// Unsigned, around the middle code, with the first of a byte's two in its low half.
Tensor PackCodes(const Tensor& codes, int64_t bits, int64_t block) {
  const int64_t channels = codes.shape()[0];
  const int64_t depth = codes.shape()[1];
  const int64_t blocks = CeilDiv(depth, block);
  Tensor packed = Tensor::Uninitialized(DType::kUint8, {channels, blocks, block * bits / 8});
  uint8_t* to = packed.values<uint8_t>().data();
  for (int64_t channel = 0; channel < channels; ++channel) {
    const int8_t* row = codes.values<int8_t>().data() + channel * depth;
    const auto at = [&](int64_t index) { return index < depth ? row[index] : 0; };
    for (int64_t index = 0; index < blocks * block; index += 8 / bits) {
      *to++ = bits == 8 ? at(index) + 128 : (at(index) + 8) | (at(index + 1) + 8) << 4;
    }
  }
  return packed;
}

Tensor RepeatedAlongRows(const Tensor& column, int64_t count) {
  Tensor repeated = Tensor::Uninitialized(DType::kFloat32, {column.shape()[0], count});
  float* to = repeated.values<float>().data();
  for (const float scale : column.values<float>()) to = std::fill_n(to, count, scale);
  return repeated;
}

class Rewriting {
 public:
  Rewriting(Model& model, WeightStore& weights) : model_(model), weights_(weights) {}

  void QuantizeActivations(const ByteRegions& regions, const Ranges& ranges) {
    std::map<const Value*, Node*> quantizers;
    model_.main.ForEachNode([&](Node& node) {
      if (!regions.readers.contains(&node)) return;
      for (int index = 0; index < node.input_count(); ++index) {
        Value* real = node.input(index);
        if (real == nullptr || !regions.range_sources.contains(real->name)) continue;
        Node*& quantize = quantizers[real];
        if (quantize == nullptr) {
          quantize = Quantize(*real, ranges.at(regions.range_sources.at(real->name)), node);
        }
        const std::string name = fmt::format("{}:dequantized_{}", real->name, conversions_++);
        node.SetInput(index, Insert(node, name, "DequantizeLinear",
                                    {quantize->output(), quantize->input(1), quantize->input(2)},
                                    real->shape));
      }
    });
  }

  void StoreWeights(const WeightedLayer& layer, Form form, Node& node) {
    if (form == Form::kPerToken || HasBlocks(form)) return UseBlocks(layer, form, node);
    Value* weights =
        form == Form::kHalfWeights ? WidenHalves(layer, node) : DequantizeWeights(layer, node);
    if (layer.reads_transposed) {
      weights = Insert(node, fmt::format("{}:transposed_{}", layer.weights_name, conversions_++),
                       "Transpose", {weights}, node.input(1)->shape, {{"perm", IntVector{1, 0}}});
    }
    node.SetInput(layer.weights_input, weights);
  }

  Tensor GiveOwnBias(const WeightedLayer& layer, Node& node, Tensor bias) {
    const Value* given = node.input(layer.bias_input);
    if (!bias.defined()) {
      bias = given != nullptr ? Tensor::Copy(DType::kFloat32, given->shape, given->constant.data())
                              : Tensor::Zeros(DType::kFloat32, {layer.channels()});
    }
    if (layer.bias_node == layer.node) bias = bias.Reshaped({layer.channels()});
    node.SetInput(layer.bias_input, model_.NewConstant(layer.output + ":corrected_bias", bias));
    return bias;
  }

 private:
  // Unlike Emit, it leaves a node of constants for the compiler to find.
  Value* Insert(Node& before, const std::string& name, std::string_view op,
                const std::vector<Value*>& inputs, const Shape& shape, Attributes attributes = {}) {
    Value* output = model_.NewValue(name, DType::kFloat32, shape);
    before.graph().Insert(&before, op, inputs, {output}, std::move(attributes))->provenance =
        PartOf(before, name);
    return output;
  }

  Node* Quantize(Value& real, const Quantizer& range, Node& first_reader) {
    const auto zero_point = static_cast<uint8_t>(range.zero_point);
    Value* codes = Insert(first_reader, real.name + ":rounded", "QuantizeLinear",
                          {&real, FloatConstant(model_, real.name + ":step", {}, range.scale),
                           model_.NewConstant(real.name + ":zero_point",
                                              Tensor::Copy(DType::kUint8, {}, &zero_point))},
                          real.shape);
    codes->dtype = DType::kUint8;
    // Right behind the producer, so that no cut of the graph parts the two.
    Node* quantize = codes->producer();
    auto next = model_.main.nodes().begin();
    if (real.producer() != nullptr) {
      while (&*next++ != real.producer()) {
      }
    }
    if (&*next != quantize) model_.main.MoveBefore(quantize, &*next);
    return quantize;
  }

  // Layers that share weights share these constants too.
  Value* Constant(const WeightedLayer& layer, std::string_view role, FunctionRef<Tensor()> make) {
    const std::string name = fmt::format("{}:{}", layer.weights_name, role);
    Value*& constant = constants_[name];
    if (constant == nullptr) constant = model_.NewConstant(name, make());
    return constant;
  }

  Value* Widen(const WeightedLayer& layer, Node& node, std::string_view op,
               const std::vector<Value*>& inputs, Attributes attributes) {
    Value*& wide = widened_[{layer.weights_name, &node.graph()}];
    if (wide != nullptr) return wide;
    wide = Insert(node, fmt::format("{}:widened_{}", layer.weights_name, conversions_++), op,
                  inputs, layer.weights.shape(), std::move(attributes));
    return wide;
  }

  Value* WidenHalves(const WeightedLayer& layer, Node& node) {
    Value* halves = Constant(layer, "halves", [&] { return weights_.Halves(layer).values; });
    return Widen(layer, node, "Cast", {halves}, {{"to", static_cast<int64_t>(DType::kFloat32)}});
  }

  Value* DequantizeWeights(const WeightedLayer& layer, Node& node) {
    const RoundedWeights& rounded = weights_.Integers(layer, Form::kByteWeights);
    const Shape by_channel{layer.channels()};
    return Widen(
        layer, node, "DequantizeLinear",
        {Constant(layer, "codes", [&] { return InWeightsOrder(layer, rounded.codes); }),
         Constant(layer, "scales", [&] { return rounded.scales.Reshaped(by_channel); }),
         Constant(layer, "zero_points", [&] { return Tensor::Zeros(DType::kInt8, by_channel); })},
        {{"axis", int64_t{layer.channel_axis}}});
  }

  PackedBlocks Pack(const WeightedLayer& layer, Form form) {
    const RoundedWeights& rounded = weights_.Integers(layer, form);
    const bool by_row = form == Form::kPerToken;
    const int64_t bits = IntegerBits(form);
    const int64_t block = by_row ? BlockForRowScale(layer.depth()) : kBlockSize;
    const auto scales = [&] {
      return by_row ? RepeatedAlongRows(rounded.scales, CeilDiv(layer.depth(), block))
                    : rounded.scales;
    };
    return {Constant(layer, "blocks", [&] { return PackCodes(rounded.codes, bits, block); }),
            Constant(layer, "block_scales", scales), bits, block};
  }

  void UseBlocks(const WeightedLayer& layer, Form form, Node& node) {
    const PackedBlocks packed = Pack(layer, form);
    Attributes attributes{{"bits", packed.bits}, {"block_size", packed.block}};
    if (layer.kind == WeightedLayer::kTable) {
      const IntVector flat{layer.channels(), layer.depth() * packed.bits / 8};
      const std::string name = fmt::format("{}:rows_{}", layer.weights_name, conversions_++);
      Value* rows =
          Insert(node, name, "Reshape", {packed.codes, IntsConstant(model_, name + ":shape", flat)},
                 Shape(flat));
      rows->dtype = DType::kUint8;
      node.SetOp("com.microsoft.GatherBlockQuantized", std::move(attributes));
      node.SetInputs({rows, node.input(1), packed.scales});
    } else {
      constexpr int64_t kInt8Arithmetic = 4;
      attributes.Set("K", layer.depth());
      attributes.Set("N", layer.channels());
      attributes.Set("accuracy_level", kInt8Arithmetic);
      Value* bias = node.input(2);
      node.SetOp("com.microsoft.MatMulNBits", std::move(attributes));
      node.SetInputs({node.input(0), packed.codes, packed.scales});
      if (bias != nullptr) node.SetInput(5, bias);
    }
    node.opset = 1;
  }

  Model& model_;
  WeightStore& weights_;
  std::map<std::string, Value*> constants_;
  std::map<std::pair<std::string, const Graph*>, Value*> widened_;
  int conversions_ = 0;
};

}  // namespace

RewrittenModel ModelRewriter::Apply(const Choice& choice, const Biases& corrected) const {
  RewrittenModel result{model_.Clone()};
  const std::vector<Node*> nodes = AllNodes(*result.model);
  Rewriting rewriting(*result.model, weights_);
  rewriting.QuantizeActivations(FindByteRegions(*result.model, layers_, choice), ranges_);
  for (int index = 0; index < std::ssize(layers_); ++index) {
    const WeightedLayer& layer = layers_[index];
    const Form form = choice.forms[index];
    result.anchors.push_back(nodes[layer.anchor]);
    if (RoundsToIntegers(form) && layer.bias_node >= 0) {
      result.biases[index] =
          rewriting.GiveOwnBias(layer, *nodes[layer.bias_node],
                                corrected.contains(index) ? corrected.at(index) : Tensor());
    }
    if (form != Form::kFloat) rewriting.StoreWeights(layer, form, *nodes[layer.node]);
  }
  RemoveDeadNodes(*result.model, "folded");
  return result;
}

}  // namespace lamina::fit
