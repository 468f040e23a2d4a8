#include <algorithm>
#include <cmath>

#include "compiler/passes/numerics/constant_facts.h"
#include "compiler/passes/numerics/exact_readers.h"
#include "compiler/passes/passes.h"
#include "compiler/rewrite.h"
#include "ops/fused.h"

namespace lamina {
namespace {

constexpr std::string_view kFuseAttention = "fuse attention";

// softmax(scale * Q @ K + mask) @ V, with whatever scaling and transposing leads into it.
class AttentionMatcher {
 public:
  AttentionMatcher(Model& model, Node& softmax)
      : model_(model), softmax_(softmax), rank_(softmax.output()->shape.rank()), nodes_{&softmax} {}

  bool TryFuse() {
    Node* weighted = MatchWeighting();
    if (weighted == nullptr) return false;
    Node* scores = MatchScores();
    if (scores == nullptr) {
      return Decline("its scores are not a product, with one moderate scale and one added mask");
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
    if (!IsClosedGroup(nodes_, *last, {query.tensor, key.tensor, value.tensor, mask_})) {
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

  static bool LeadsToProduct(const Value* value) {
    const Node* node = value->producer();
    if (node != nullptr && (node->op == "Mul" || node->op == "Div")) {
      return ProducerIf(node->input(0), "MatMul") != nullptr ||
             ProducerIf(node->input(1), "MatMul") != nullptr;
    }
    return node != nullptr && node->op == "MatMul";
  }

  Node* MatchScores() {
    Value* scores = softmax_.input(0);
    const Node* user = &softmax_;
    if (Node* add = ProducerIf(scores, "Add")) {
      scores = add->input(LeadsToProduct(add->input(0)) ? 0 : 1);
      mask_ = OtherInput(*add, scores);
      if (!mask_->shape.has_rank()) return nullptr;
      user = nodes_.emplace_back(add);
    }
    if (Value* unscaled = SkipScaling(scores, *user)) scores = unscaled;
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
    if (mask_ != nullptr) inputs.push_back(mask_);
    FuseGroup(model_, nodes_, last, softmax_, fused::kAttention, inputs,
              {{"scale", static_cast<float>(scale_)},
               {"q_perm", widened(query.permutation)},
               {"k_perm", widened(key.permutation)},
               {"v_perm", widened(value.permutation)},
               {"y_perm", widened(output_permutation)},
               {"zero_masked_rows", static_cast<int64_t>(zeroed_)}});
    if (rank_ == 3) {
      Node& squeeze = AppendStage(model_, last, "Squeeze", {first_axis});
      InferNode(*squeeze.input(0)->producer());
    }
  }

  Model& model_;
  Node& softmax_;
  int rank_;
  std::vector<Node*> nodes_;
  double scale_ = 1;
  Value* mask_ = nullptr;
  fused::ZeroedRows zeroed_ = fused::ZeroedRows::kNone;
};

// What ONNX's own operator asks for beyond the fused one, if anything.
std::optional<std::string> AttentionOperatorObstacle(const Node& node) {
  if (node.input_count() > 4) return "it has a cache, or lengths of keys";
  if (!UsesOnlyFirstOutput(node)) return "its keys, values or scores are outputs too";
  if (node.attrs.Flag("is_causal")) return "it is causal";
  if (node.attrs.Float("softcap", 0) != 0) return "its scores are capped";
  for (int index = 0; index < 3; ++index) {
    if (node.input(index)->dtype != DType::kFloat32) return "it is not in float32";
    if (node.input(index)->shape.rank() != 4) return "its heads have no axis of their own";
  }
  const Shape& query = node.input(0)->shape;
  const Shape& key = node.input(1)->shape;
  if (!ProvablyEqual(query[1], key[1])) return "its queries may have more heads than its keys";
  if (query[3] <= 0) return "the size of its heads is not known";
  if (node.attrs.Has("scale") && !IsModerate(node.attrs.Float("scale")))
    return "its scale is extreme";
  const Value* mask = node.input(3);
  if (mask == nullptr) return std::nullopt;
  if (mask->dtype != DType::kFloat32) return "its mask is not in float32";
  if (mask->shape.rank() == 0 || !ProvablyEqual(mask->shape.back(), key[2])) {
    return "its mask may not cover every key";
  }
  return std::nullopt;
}

void LowerAttentionOperator(Model& model, Node& node) {
  if (std::optional<std::string> obstacle = AttentionOperatorObstacle(node)) {
    model.Decline(node, kFuseAttention, *std::move(obstacle));
    return;
  }
  const auto depth = static_cast<float>(node.input(0)->shape[3]);
  node.SetOp(fused::kAttention,
             {{"scale", node.attrs.Float("scale", 1 / std::sqrt(depth))},
              {"zero_masked_rows", static_cast<int64_t>(fused::ZeroedRows::kMasked)}});
  node.SetOutputs({node.output()});
}

}  // namespace

void RecognizeAttention(Model& model) {
  model.ForEachNode([&](Node& node) {
    if (node.op == "Softmax") AttentionMatcher(model, node).TryFuse();
    if (node.op == "Attention") LowerAttentionOperator(model, node);
  });
}

}  // namespace lamina
