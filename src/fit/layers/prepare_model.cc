#include "fit/layers/prepare_model.h"

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "compiler/passes/passes.h"
#include "compiler/rewrite.h"

namespace lamina::fit {
namespace {

// The operand of `step` for each of the convolution's channels, if that is all that it varies by.
std::optional<std::vector<float>> OperandByChannel(const Node& conv, const Node& step) {
  const Value* operand = OtherInput(step, conv.output());
  const Shape& weights = conv.input(1)->shape;
  const int rank = operand->shape.rank();
  if (!operand->is_constant() || rank > weights.rank()) return std::nullopt;
  const std::span<const float> numbers = operand->constant.values<float>();
  if (numbers.size() == 1) return std::vector<float>(weights[0], numbers[0]);
  const int axis = rank - weights.rank() + 1;
  if (axis < 0 || operand->shape[axis] != weights[0] || std::ssize(numbers) != weights[0]) {
    return std::nullopt;
  }
  return std::vector<float>(numbers.begin(), numbers.end());
}

Tensor CopyOfConstant(const Value& value) {
  return Tensor::Copy(value.dtype, value.shape, value.constant.data());
}

bool FoldNextStep(Model& model, Node& conv) {
  Node* step = SoleUserIf(conv.output(), "Add");
  if (step == nullptr) step = SoleUserIf(conv.output(), "Mul");
  if (step == nullptr) return false;
  const std::optional<std::vector<float>> operands = OperandByChannel(conv, *step);
  const auto is_finite = [](float number) { return std::isfinite(number); };
  if (!operands || !std::all_of(operands->begin(), operands->end(), is_finite)) return false;

  const int64_t channels = std::ssize(*operands);
  Tensor bias = conv.input(2) != nullptr ? CopyOfConstant(*conv.input(2))
                                         : Tensor::Zeros(DType::kFloat32, {channels});
  for (int64_t channel = 0; channel < channels; ++channel) {
    float& number = bias.values<float>()[channel];
    number = step->op == "Add" ? number + (*operands)[channel] : number * (*operands)[channel];
  }
  if (step->op == "Mul") {
    // A copy would double shared weights, and widen those that came narrow.
    if (conv.input(1)->uses().size() > 1 || conv.input(1)->narrow != nullptr) return false;
    Tensor weights = CopyOfConstant(*conv.input(1));
    const std::span<float> numbers = weights.values<float>();
    const int64_t depth = std::ssize(numbers) / channels;
    for (int64_t channel = 0; channel < channels; ++channel) {
      for (float& number : numbers.subspan(channel * depth, depth)) number *= (*operands)[channel];
    }
    conv.SetInput(1, model.NewConstant(conv.input(1)->name, std::move(weights)));
  }
  conv.SetInput(2, model.NewConstant(conv.provenance.name + ":bias", std::move(bias)));
  AbsorbConsumer(model, conv, *step);
  return true;
}

bool HasFloatConstants(const Node& conv) {
  const Value& weights = *conv.input(1);
  return weights.is_constant() && weights.dtype == DType::kFloat32 &&
         weights.shape.element_count() > 0 &&
         (conv.input(2) == nullptr || conv.input(2)->is_constant());
}

void MakeNamesUnique(Model& model) {
  std::unordered_set<const Value*> seen;
  std::unordered_set<std::string> taken;
  const auto claim = [&](const std::vector<Value*>& values) {
    for (Value* value : values) {
      if (value == nullptr || !seen.insert(value).second) continue;
      const std::string wanted = value->name;
      while (value->name.empty() || !taken.insert(value->name).second) {
        value->name = fmt::format("{}#{}", wanted, seen.size() + taken.size());
        value->in_source = false;
      }
    }
  };
  claim(model.main.inputs);
  claim(model.main.outputs());
  model.ForEachGraph([&](Graph& graph) {
    claim(graph.inputs);
    for (const Node& node : graph.nodes()) {
      claim(node.inputs());
      claim(node.outputs());
    }
    claim(graph.outputs());
  });
}

}  // namespace

void PrepareModel(Model& model) {
  ExpandBatchNorms(model);
  model.ForEachNode([&model](Node& node) {
    if (node.op != "Conv" || !HasFloatConstants(node)) return;
    while (FoldNextStep(model, node)) {
    }
  });
  MakeNamesUnique(model);
}

}  // namespace lamina::fit
