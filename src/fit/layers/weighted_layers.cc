#include "fit/layers/weighted_layers.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "compiler/passes/narrow/narrow_form.h"
#include "compiler/rewrite.h"
#include "ops/forms/quantized.h"

namespace lamina::fit {
namespace {

bool HoldsFiniteFloats(const Value* value) {
  if (value == nullptr || !value->is_constant() || value->dtype != DType::kFloat32) return false;
  const std::span<const float> numbers = value->constant.values<float>();
  return value->shape.rank() >= 2 && !numbers.empty() &&
         std::all_of(numbers.begin(), numbers.end(), [](float x) { return std::isfinite(x); });
}

bool IsChannelVector(const Value* value, int64_t channels) {
  return value->is_constant() && value->shape.rank() > 0 && value->shape.back() == channels &&
         value->shape.element_count() == channels;
}

class LayerFinder {
 public:
  explicit LayerFinder(Model& model) : model_(model) {
    for (Node* node : AllNodes(model)) places_.emplace(node, static_cast<int>(places_.size()));
  }

  Layers Find() {
    for (Node& node : model_.main.nodes()) Visit(node, places_.at(&node));
    JoinGroups();
    return std::move(layers_);
  }

 private:
  void Visit(Node& node, int anchor) {
    for (const auto& subgraph : node.subgraphs) {
      for (Node& inner : subgraph->nodes()) Visit(inner, anchor);
    }
    if (node.op == "Conv") {
      Add(node, anchor, WeightedLayer::kConvolution, 1, 0);
    } else if (node.op == "MatMul" || node.op == "Gemm") {
      Add(node, anchor, WeightedLayer::kProduct, 1, node.attrs.Flag("transB") ? 0 : 1);
    } else if (node.op == "Gather" && node.attrs.Int("axis", 0) == 0) {
      Add(node, anchor, WeightedLayer::kTable, 0, 0);
    } else if (node.op == "ConvTranspose") {
      Add(node, anchor, WeightedLayer::kOther, 1, 1);
    } else if (node.op == "LSTM" || node.op == "GRU" || node.op == "RNN") {
      for (const int input : {1, 2}) Add(node, anchor, WeightedLayer::kOther, input, 1);
    }
  }

  void Add(Node& node, int anchor, WeightedLayer::Kind kind, int input, int channel_axis) {
    const Value* weights = node.input(input);
    const Node* transpose = ProducerIf(weights, "Transpose");
    const bool transposed = transpose != nullptr && kind == WeightedLayer::kProduct &&
                            PermutationOf(*transpose) == IntVector{1, 0};
    if (transposed) weights = transpose->input(0);
    if (!HoldsFiniteFloats(weights)) return;
    const bool needs_matrix = kind == WeightedLayer::kProduct || kind == WeightedLayer::kTable;
    WeightedLayer layer{
        .name = node.provenance.name,
        .op = node.op,
        .kind = needs_matrix && weights->shape.rank() != 2 ? WeightedLayer::kOther : kind,
        .node = places_.at(&node),
        .weights_input = input,
        .anchor = anchor,
        .input = node.input(input == 0 ? 1 : 0)->name,
        .output = node.output()->name,
        .attrs = node.attrs,
        .weights_name = weights->name,
        .weights = weights->constant,
        .channel_axis = transposed ? 1 - channel_axis : channel_axis,
        .reads_transposed = transposed};
    if (weights->narrow != nullptr) layer.source_dtype = weights->narrow->codes.dtype();
    if (node.op == "MatMul" && layer.kind == WeightedLayer::kOther) {
      layer.channel_axis = weights->shape.rank() - 1;
    }
    if (node.op == "Gemm" && !IsPlainGemm(node, layer.channels()))
      layer.kind = WeightedLayer::kOther;
    FindBias(node, layer);
    layer.forms = FormsOf(layer, node.input(0)->is_constant());
    layers_.push_back(std::move(layer));
  }

  static bool IsPlainGemm(const Node& gemm, int64_t channels) {
    return !gemm.attrs.Flag("transA") && gemm.attrs.Float("alpha", 1) == 1 &&
           gemm.attrs.Float("beta", 1) == 1 &&
           (gemm.input(2) == nullptr || IsChannelVector(gemm.input(2), channels));
  }

  void FindBias(Node& node, WeightedLayer& layer) const {
    if (layer.kind != WeightedLayer::kConvolution && layer.kind != WeightedLayer::kProduct) return;
    if (node.op != "MatMul") {
      if (node.input(2) != nullptr && !node.input(2)->is_constant()) return;
      layer.bias_node = layer.node;
      layer.bias_input = 2;
      return;
    }
    const Node* sum = SoleUserIf(node.output(), "Add");
    if (sum == nullptr || !IsChannelVector(OtherInput(*sum, node.output()), layer.channels()))
      return;
    layer.bias_node = places_.at(sum);
    layer.bias_input = sum->input(0) == node.output() ? 1 : 0;
    layer.output = sum->output()->name;
  }

  static std::vector<Form> FormsOf(const WeightedLayer& layer, bool reads_a_constant) {
    std::vector<Form> forms = {Form::kFloat, Form::kHalfWeights, Form::kByteWeights};
    const bool is_product = layer.kind == WeightedLayer::kProduct;
    const bool is_table = layer.kind == WeightedLayer::kTable && layer.depth() % kBlockSize == 0;
    const bool is_convolution = layer.kind == WeightedLayer::kConvolution &&
                                layer.weights.shape().rank() <= 4 && layer.bias_node >= 0;
    const bool sums_fit = layer.depth() <= fused::kMaxQuantizedDepth;
    if ((is_product && sums_fit) || is_table) forms.push_back(Form::kPerToken);
    // Ranges are gathered in the main graph alone.
    if ((is_product || is_convolution) && sums_fit && !layer.is_nested() && !reads_a_constant) {
      forms.push_back(Form::kInt8);
    }
    if ((is_product && layer.depth() >= kBlockSize) || is_table) forms.push_back(Form::kBlocks);
    return forms;
  }

  void JoinGroups() {
    std::map<std::string, int> first_readers;
    for (int index = 0; index < std::ssize(layers_); ++index) {
      WeightedLayer& layer = layers_[index];
      const int first = first_readers.emplace(layer.weights_name, index).first->second;
      layer.leader = first == index ? index : layers_[first].leader;
      if (first != index) layer.shares_weights = layers_[first].shares_weights = true;
      if (first == index && index > 0 && layers_[index - 1].node == layer.node) {
        layer.leader = layers_[index - 1].leader;
      }
      std::erase_if(layers_[layer.leader].forms, [&](Form form) {
        const bool turns = layer.channel_axis != layers_[first].channel_axis;
        return (layer.leader != index && !layer.Allows(form)) || (turns && RoundsToIntegers(form));
      });
    }
    for (WeightedLayer& layer : layers_) {
      layer.forms = layers_[layer.leader].forms;
      // A table takes this form only to share a product's weights.
      if (layer.kind == WeightedLayer::kTable && !layer.shares_weights) {
        std::erase(layer.forms, Form::kPerToken);
      }
    }
  }

  Model& model_;
  std::unordered_map<const Node*, int> places_;
  Layers layers_;
};

}  // namespace

bool WeightedLayer::Allows(Form form) const {
  return std::find(forms.begin(), forms.end(), form) != forms.end();
}

std::vector<Node*> AllNodes(Model& model) {
  std::vector<Node*> nodes;
  model.ForEachNode([&nodes](Node& node) { nodes.push_back(&node); });
  return nodes;
}

Layers FindLayers(Model& model) { return LayerFinder(model).Find(); }

Choice UniformChoice(const Layers& layers, Form form, Between between) {
  Choice choice{.between = between};
  for (const WeightedLayer& layer : layers) {
    Form nearest = form;
    for (const Form next : {Form::kInt8, Form::kByteWeights}) {
      if (!layer.Allows(nearest) && ComputesInIntegers(nearest)) nearest = next;
    }
    choice.forms.push_back(layer.Allows(nearest) ? nearest : Form::kFloat);
  }
  return choice;
}

}  // namespace lamina::fit
