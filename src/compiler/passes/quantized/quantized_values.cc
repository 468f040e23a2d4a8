#include "compiler/passes/quantized/quantized_values.h"

#include <algorithm>

namespace lamina {
namespace {

bool HasOnlyConstantInputs(const Node& node) {
  return std::all_of(node.inputs().begin(), node.inputs().end(),
                     [](const Value* input) { return input == nullptr || input->is_constant(); });
}

}  // namespace

std::optional<Quantizer> UniformQuantizerOf(const Node* node) {
  const bool encodes = node != nullptr && node->op == "QuantizeLinear";
  if (!encodes && (node == nullptr || node->op != "DequantizeLinear")) return std::nullopt;
  const Value* codes = encodes ? node->output() : node->input(0);
  const Value* reals = encodes ? node->input(0) : node->output();
  const std::optional<double> scale = ScalarOf(node->input(1));
  const std::optional<double> zero_point = node->input(2) != nullptr ? ScalarOf(node->input(2)) : 0;
  if (!IsByte(codes->dtype) || reals->dtype != DType::kFloat32 || !scale || !zero_point ||
      node->attrs.Int("precision", 0) > 1) {
    return std::nullopt;
  }
  const Quantizer quantizer{codes->dtype, static_cast<float>(*scale),
                            static_cast<int32_t>(*zero_point)};
  return IsUsualScale(quantizer.scale) ? std::optional(quantizer) : std::nullopt;
}

std::optional<CodedValue> CodedValueOf(const Value* value) {
  Node* dequantize = ProducerIf(value, "DequantizeLinear");
  const std::optional<Quantizer> quantizer = UniformQuantizerOf(dequantize);
  if (!quantizer) return std::nullopt;
  return CodedValue{dequantize->input(0), *quantizer, dequantize};
}

Tensor DequantizedConstant(const Value* value) {
  const Node* dequantize = ProducerIf(value, "DequantizeLinear");
  if (dequantize == nullptr || !HasOnlyConstantInputs(*dequantize)) return value->constant;
  std::vector<Tensor> inputs;
  for (const Value* input : dequantize->inputs()) {
    inputs.push_back(input != nullptr ? input->constant : Tensor());
  }
  return Evaluate(*dequantize->def, dequantize->opset, dequantize->attrs, inputs)[0];
}

void TakeOverWork(Model& model, Node& user, const std::vector<Node*>& nodes) {
  for (Node* node : nodes) {
    if (node == nullptr || node->outputs().empty()) continue;  // It was listed twice.
    const bool is_weight = HasOnlyConstantInputs(*node);
    if (!node->output()->uses().empty()) {
      std::vector<std::string>& shared = user.provenance.shared_layers;
      const std::vector<std::string>& layers = node->provenance.layers;
      if (!is_weight) shared.insert(shared.end(), layers.begin(), layers.end());
    } else if (is_weight) {
      model.Drop(node, "folded");
    } else {
      model.Absorb(&user, node);
    }
  }
}

Node& InsertConversion(Node& owner, Node* before, std::string_view op,
                       const std::vector<Value*>& inputs, Value* output, Attributes attributes) {
  Graph& graph = owner.graph();
  Node& node = before != nullptr
                   ? *graph.Insert(before, op, inputs, {output}, std::move(attributes))
                   : *graph.InsertAfter(&owner, op, inputs, {output}, std::move(attributes));
  node.provenance = {.name = output->name, .shared_layers = owner.provenance.layers};
  return node;
}

}  // namespace lamina
