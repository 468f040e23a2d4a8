#include <algorithm>
#include <cmath>

#include "compiler/passes/numerics/constant_facts.h"
#include "compiler/passes/numerics/exact_readers.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/recognize/attention_operator.h"
#include "compiler/rewrite.h"
#include "ops/fused.h"

namespace lamina {
namespace {

constexpr int kMostStepsToProduct = 6;

// softmax(scale * Q @ K + mask) @ V, with whatever scaling and transposing leads into it.
class AttentionMatcher {
 public:
  AttentionMatcher(Model& model, Node& softmax, AttentionForms forms)
      : model_(model),
        softmax_(softmax),
        is_general_(forms == AttentionForms::kAll),
        rank_(softmax.output()->shape.rank()),
        nodes_{&softmax} {}

  bool TryFuse() {
    Node* scores = MatchScores();
    Node* weighted = MatchWeighting();
    if (weighted == nullptr) return false;
    if (scores == nullptr) {
      return Decline("its scores are not a product, with one moderate scale and plain masks");
    }
    const int64_t axis = softmax_.attrs.Int("axis", softmax_.opset < 13 ? 1 : -1);
    if (axis != -1 && axis != rank_ - 1) return Decline("the softmax is not over the keys");
    if (softmax_.output()->dtype != DType::kFloat32) return Decline("it is not in float32");
    if (model_.exact) return Decline(kExactBuild);
    const auto has_rank = [this](const Value* value) { return value->shape.rank() == rank_; };
    if ((rank_ != 3 && rank_ != 4) || !has_rank(weighted->input(1)) ||
        !has_rank(weighted->output()) ||
        !std::all_of(scores->inputs().begin(), scores->inputs().end(), has_rank)) {
      return Decline("its operands do not all have three axes, or all four");
    }

    if (!MayBeEqual(scores->output()->shape, softmax_.output()->shape)) {
      return Decline("its mask is larger than its scores");
    }

    const Operand query = Trace(scores->input(0), *scores, IdentityPermutation(rank_), true);
    const Operand key = Trace(scores->input(1), *scores, LastTwoSwapped(rank_), true);
    const Operand value = Trace(weighted->input(1), *weighted, IdentityPermutation(rank_), false);
    Node* last = weighted;
    IntVector output_permutation = IdentityPermutation(rank_);
    if (Node* transpose = SoleUserIf(weighted->output(), "Transpose")) {
      last = nodes_.emplace_back(transpose);
      output_permutation = PermutationOf(*transpose);
    }
    if (!IsClosedGroup(nodes_, *last,
                       {query.tensor, key.tensor, value.tensor, mask_, second_mask_, filled_})) {
      return Decline(kNotClosed);
    }
    Fuse(*last, query, key, value, output_permutation);
    return true;
  }

 private:
  struct Operand {
    Value* tensor;
    IntVector permutation;  // From the tensor to [batch, heads, length, depth].
  };

  bool Decline(std::string reason) {
    return model_.Decline(softmax_, kFuseAttention, std::move(reason));
  }

  // Steps back over a multiplication or division by a moderate scalar, and returns what was scaled.
  Value* SkipScaling(const Value* value, const Node& user) {
    Node* node = ExclusiveProducerIf(value, "Mul", user);
    if (node == nullptr) node = ExclusiveProducerIf(value, "Div", user);
    if (node == nullptr || value->uses().size() != 1) return nullptr;
    const int scalar_index = node->op == "Mul" && ScalarOf(node->input(0)) ? 0 : 1;
    const std::optional<double> scalar = ScalarOf(node->input(scalar_index));
    Value* scaled = node->input(1 - scalar_index);
    if (!scalar || !IsModerate(*scalar) || scaled->shape.rank() != value->shape.rank())
      return nullptr;
    const double merged = node->op == "Mul" ? scale_ * *scalar : scale_ / *scalar;
    if (!IsModerate(merged)) return nullptr;
    scale_ = merged;
    nodes_.push_back(node);
    return scaled;
  }

  // Whether the product that makes the scores is at most `steps` of the usual kinds behind.
  static bool LeadsToProduct(const Value* value, int steps) {
    const Node* node = value->producer();
    if (node == nullptr || node->op == "MatMul") return node != nullptr;
    constexpr std::string_view kOps[] = {"Mul", "Div", "Add", "Where", "Tanh", "Reshape"};
    return steps > 0 && std::count(std::begin(kOps), std::end(kOps), node->op) > 0 &&
           std::any_of(node->inputs().begin(), node->inputs().end(),
                       [=](const Value* input) { return LeadsToProduct(input, steps - 1); });
  }

  // The next four each step back over what they match, or else return `scores`.
  Value* SkipAddedMask(Value* scores, Value*& mask) {
    Node* add = ProducerIf(scores, "Add");
    if (add == nullptr) return scores;
    for (int steps = 0; steps <= kMostStepsToProduct; ++steps) {
      for (Value* input : add->inputs()) {
        if (!LeadsToProduct(input, steps) || !OtherInput(*add, input)->shape.has_rank()) continue;
        mask = OtherInput(*nodes_.emplace_back(add), input);
        return input;
      }
    }
    return scores;
  }

  // A Where that puts a constant in place of some scores.
  Value* SkipFilling(Value* scores) {
    Node* where = ProducerIf(scores, "Where");
    if (where == nullptr || !where->input(0)->shape.has_rank()) return scores;
    const bool fills_where = ScalarOf(where->input(1)).has_value();
    const std::optional<double> fill = ScalarOf(where->input(fills_where ? 1 : 2));
    if (!fill) return scores;
    attributes_.Set("fill", static_cast<float>(*fill));
    attributes_.Set("fills_where", int64_t{fills_where ? 1 : 0});
    filled_ = nodes_.emplace_back(where)->input(0);
    return where->input(fills_where ? 2 : 1);
  }

  // cap * tanh(scores / cap).
  Value* SkipCapping(Value* scores) {
    Node* product = ProducerIf(scores, "Mul");
    if (product == nullptr) return scores;
    const int cap_index = ScalarOf(product->input(0)) ? 0 : 1;
    const double cap = ScalarOf(product->input(cap_index)).value_or(0);
    Node* tanh = ProducerIf(product->input(1 - cap_index), "Tanh");
    if (tanh == nullptr || cap < 0 || !IsModerate(cap)) return scores;
    attributes_.Set("softcap", static_cast<float>(cap));
    nodes_.insert(nodes_.end(), {product, tanh});
    scale_ = cap;
    Value* undivided = SkipScaling(tanh->input(0), *tanh);
    return undivided != nullptr ? undivided : tanh->input(0);
  }

  // Swin gives each window of an image a mask, on scores that are [images, windows, heads, ...].
  Value* SkipWindowMask(Value* scores) {
    Node* merge = ProducerIf(scores, "Reshape");
    Node* add = merge != nullptr ? ProducerIf(merge->input(0), "Add") : nullptr;
    if (add == nullptr || rank_ != 4) return scores;
    const int mask_index = add->input(0)->is_constant() ? 0 : 1;
    Node* split = ProducerIf(add->input(1 - mask_index), "Reshape");
    const Shape& mask = add->input(mask_index)->shape;
    const Shape& windows = add->output()->shape;
    if (split == nullptr || windows.rank() != 5 || !mask.is_static() || mask.rank() != 5 ||
        mask[0] != 1 || split->input(0)->shape.rank() != 4 || split->output()->shape.rank() != 5) {
      return scores;
    }
    const Shape matrices = SubShape(windows, 2, 5);
    if (!ProvablyEqual(SubShape(split->output()->shape, 1, 5), SubShape(windows, 1, 5)) ||
        !ProvablyEqual(SubShape(split->input(0)->shape, 1, 4), matrices) ||
        !ProvablyEqual(SubShape(scores->shape, 1, 4), matrices)) {
      return scores;
    }
    nodes_.insert(nodes_.end(), {merge, add, split});
    second_mask_ = add->input(mask_index);
    attributes_.Set("cycles_mask", int64_t{1});
    return split->input(0);
  }

  Node* MatchScores() {
    Value* scores = softmax_.input(0);
    if (is_general_) scores = SkipWindowMask(scores);
    scores = SkipAddedMask(scores, mask_);
    if (is_general_ && second_mask_ == nullptr) {
      scores = SkipAddedMask(scores, second_mask_);
      if (second_mask_ != nullptr) std::swap(mask_, second_mask_);
    }
    if (is_general_) scores = SkipCapping(SkipFilling(scores));
    if (Value* unscaled = SkipScaling(scores, *nodes_.back())) scores = unscaled;
    Node* product = ProducerIf(scores, "MatMul");
    nodes_.push_back(product);
    return product;
  }

  Node* MatchWeighting() {
    const Value* weights = softmax_.output();
    // PyTorch follows the softmax with Where(IsNaN(p), 0, p), for rows that are wholly masked.
    for (const Use& use : softmax_.output()->uses()) {
      Node* where = use.node;
      Node* is_nan = where->op == "Where" ? ProducerIf(where->input(0), "IsNaN") : nullptr;
      if (is_nan != nullptr && is_nan->input(0) == weights && use.input == 2 &&
          ScalarOf(where->input(1)) == 0) {
        nodes_.insert(nodes_.end(), {is_nan, where});
        zeroed_ = fused::ZeroedRows::kEveryNan;
        weights = where->output();
        break;
      }
    }
    for (const Use& use : weights->uses()) {
      if (use.node->op == "MatMul" && use.input == 0) return nodes_.emplace_back(use.node);
    }
    return nullptr;
  }

  Operand Trace(Value* tensor, const Node& reader, IntVector permutation, bool through_scaling) {
    for (const Node* user = &reader;; user = nodes_.back()) {
      Node* transpose = ExclusiveProducerIf(tensor, "Transpose", *user);
      if (transpose != nullptr && tensor->uses().size() == 1 && tensor->shape.rank() == rank_) {
        const IntVector earlier = PermutationOf(*transpose);
        for (int64_t& axis : permutation) axis = earlier[axis];
        tensor = nodes_.emplace_back(transpose)->input(0);
      } else if (Value* unscaled = through_scaling ? SkipScaling(tensor, *user) : nullptr) {
        tensor = unscaled;
      } else {
        return {tensor, permutation};
      }
    }
  }

  // With heads folded into the batch, the operands are viewed with a leading axis of 1.
  void Fuse(Node& last, const Operand& query, const Operand& key, const Operand& value,
            const IntVector& output_permutation) {
    const auto widened = [this](IntVector permutation) {
      if (rank_ == 4) return permutation;
      for (int64_t& axis : permutation) ++axis;
      permutation.insert(permutation.begin(), 0);
      return permutation;
    };
    Value* first_axis = IntsConstant(model_, softmax_.output()->name + ":axes", IntVector{0});
    std::vector<Value*> inputs;
    for (const Operand* operand : {&query, &key, &value}) {
      Value* tensor = operand->tensor;
      inputs.push_back(rank_ == 4 ? tensor
                                  : Emit(model_, last, tensor->name + ":heads", "Unsqueeze",
                                         {tensor, first_axis}));
    }
    if (attributes_.Has("cycles_mask")) {
      second_mask_ = Emit(model_, last, second_mask_->name + ":windows", "Squeeze",
                          {second_mask_, first_axis});
    }
    inputs.insert(inputs.end(), {mask_, filled_, second_mask_});
    while (inputs.back() == nullptr) inputs.pop_back();
    attributes_.Set("scale", static_cast<float>(scale_));
    attributes_.Set("q_perm", widened(query.permutation));
    attributes_.Set("k_perm", widened(key.permutation));
    attributes_.Set("v_perm", widened(value.permutation));
    attributes_.Set("y_perm", widened(output_permutation));
    attributes_.Set("zero_masked_rows", static_cast<int64_t>(zeroed_));
    FuseGroup(model_, nodes_, last, softmax_, fused::kAttention, inputs, attributes_);
    if (rank_ == 3) {
      Node& squeeze = AppendStage(model_, last, "Squeeze", {first_axis});
      InferNode(*squeeze.input(0)->producer());
    }
  }

  Model& model_;
  Node& softmax_;
  bool is_general_;
  int rank_;
  std::vector<Node*> nodes_;
  double scale_ = 1;
  Value* mask_ = nullptr;
  Value* second_mask_ = nullptr;
  Value* filled_ = nullptr;  // The condition of a Where on the scores.
  Attributes attributes_;
  fused::ZeroedRows zeroed_ = fused::ZeroedRows::kNone;
};

// Heads that were each repeated: [batch, heads, 1, ...] is expanded along the new axis, which then
// joins the heads.
struct RepeatedHeads {
  Value* source = nullptr;
  int64_t times = 1;
};

RepeatedHeads MatchRepeatedHeads(const Value* repeated) {
  const Node* merge = ProducerIf(repeated, "Reshape");
  const Node* expand = merge != nullptr ? ProducerIf(merge->input(0), "Expand") : nullptr;
  const Node* add_axis = expand != nullptr ? expand->input(0)->producer() : nullptr;
  if (add_axis == nullptr || add_axis->def == nullptr || !add_axis->def->is_view) return {};
  const Shape& before = add_axis->input(0)->shape;
  const Shape& expanded = expand->output()->shape;
  const Shape& after = repeated->shape;
  if (before.rank() != 4 || expanded.rank() != 5 || after.rank() != 4 || before[1] <= 0 ||
      expanded[2] <= 0 || !IsKnown(before[3]) ||
      !ProvablyEqual(add_axis->output()->shape, {before[0], before[1], 1, before[2], before[3]})) {
    return {};
  }
  const bool keeps_others = expanded[1] == before[1] && expanded[4] == before[3] &&
                            after[3] == before[3] && ProvablyEqual(expanded[0], before[0]) &&
                            ProvablyEqual(after[0], before[0]) &&
                            MayBeEqual(expanded[3], before[2]);
  if (!keeps_others || after[1] != CheckedMul(before[1], expanded[2])) return {};
  return {add_axis->input(0), expanded[2]};
}

// Has a group of heads read the one head of keys and values that was repeated for them.
void ShareRepeatedHeads(Model& model, Node& attention) {
  const RepeatedHeads keys = MatchRepeatedHeads(attention.input(fused::kKey));
  const RepeatedHeads values = MatchRepeatedHeads(attention.input(fused::kValue));
  const auto has_heads_second = [&](std::string_view name) {
    return !attention.attrs.Has(name) || attention.attrs.Ints(name)[1] == 1;
  };
  if (keys.source == nullptr || values.source == nullptr || keys.times != values.times ||
      !has_heads_second("k_perm") || !has_heads_second("v_perm")) {
    return;
  }
  attention.attrs.Set("group", CheckedMul(attention.attrs.Int("group", 1), keys.times));
  for (const auto& [input, source] :
       {std::pair{fused::kKey, keys.source}, {fused::kValue, values.source}}) {
    Value* repeated = attention.input(input);
    attention.SetInput(input, source);
    while (repeated != source && repeated->uses().empty()) {
      Node* step = repeated->producer();
      repeated = step->input(0);
      model.Absorb(&attention, step);
    }
  }
}

}  // namespace

void RecognizeAttention(Model& model, AttentionForms forms) {
  model.ForEachNode([&](Node& node) {
    if (node.op == "Softmax") AttentionMatcher(model, node, forms).TryFuse();
    if (node.op == "Attention") LowerAttentionOperator(model, node, forms);
  });
  if (forms != AttentionForms::kAll) return;
  model.ForEachNode([&](Node& node) {
    if (node.op == fused::kAttention) ShareRepeatedHeads(model, node);
  });
}

}  // namespace lamina
