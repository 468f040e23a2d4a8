#include <cmath>

#include "compiler/passes/passes.h"
#include "compiler/rewrite.h"
#include "ops/fused.h"

namespace lamina {
namespace {

// softmax(scale * Q @ K + mask) @ V, with whatever scaling and transposing leads into it.
class AttentionMatcher {
 public:
  AttentionMatcher(Model& model, Node& softmax)
      : model_(model), softmax_(softmax), rank_(softmax.output()->shape.rank()), nodes_{&softmax} {}

  void TryFuse() {
    const int64_t axis = softmax_.attrs.Int("axis", softmax_.opset < 13 ? 1 : -1);
    const bool over_keys = axis == -1 || axis == rank_ - 1;
    if (softmax_.output()->dtype != DType::kFloat32 || (rank_ != 3 && rank_ != 4) || !over_keys)
      return;
    Node* scores = MatchScores();
    Node* weighted = scores != nullptr ? MatchWeighting() : nullptr;
    if (weighted == nullptr) return;

    const Operand query = Trace(scores->input(0), *scores, IdentityPermutation(rank_), true);
    const Operand key = Trace(scores->input(1), *scores, LastTwoSwapped(rank_), true);
    const Operand value = Trace(weighted->input(1), *weighted, IdentityPermutation(rank_), false);
    for (const Operand* operand : {&query, &key, &value}) {
      if (operand->tensor->shape.rank() != rank_) return;
    }
    Node* last = weighted;
    IntVector output_permutation = IdentityPermutation(rank_);
    if (Node* transpose = SoleUserIf(weighted->output(), "Transpose")) {
      last = nodes_.emplace_back(transpose);
      output_permutation = PermutationOf(*transpose);
    }
    if (IsClosedGroup(nodes_, *last)) Fuse(*last, query, key, value, output_permutation);
  }

 private:
  struct Operand {
    Value* tensor;
    IntVector permutation;  // From the tensor to [batch, heads, length, depth].
  };

  // Steps back over a multiplication or division by a scalar, and returns what was scaled.
  Value* SkipScaling(const Value* value, const Node& user) {
    Node* node = ExclusiveProducerIf(value, "Mul", user);
    if (node == nullptr) node = ExclusiveProducerIf(value, "Div", user);
    if (node == nullptr || value->uses().size() != 1) return nullptr;
    const int scalar_index = node->op == "Mul" && ScalarOf(node->input(0)) ? 0 : 1;
    const std::optional<double> scalar = ScalarOf(node->input(scalar_index));
    Value* scaled = node->input(1 - scalar_index);
    if (!scalar || *scalar == 0 || scaled->shape.rank() != value->shape.rank()) return nullptr;
    scale_ *= node->op == "Mul" ? *scalar : 1 / *scalar;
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
      // The mask must broadcast to the scores, and not they to it.
      if (mask_ == scores || !mask_->shape.has_rank() ||
          !MayBeEqual(scores->shape, add->output()->shape))
        return nullptr;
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
        zero_masked_rows_ = true;
        weights = where->output();
        break;
      }
    }
    Node* product = SoleUserIf(weights, "MatMul");
    if (product == nullptr || product->input(0) != weights ||
        product->output()->shape.rank() != rank_)
      return nullptr;
    return nodes_.emplace_back(product);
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
               {"zero_masked_rows", int64_t{zero_masked_rows_ ? 1 : 0}}});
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
  bool zero_masked_rows_ = false;
};

// ONNX's own operator, where it asks for nothing beyond the fused one.
void LowerAttentionOperator(Node& node) {
  if (!UsesOnlyFirstOutput(node) || node.input_count() > 4 || node.attrs.Flag("is_causal") ||
      node.attrs.Float("softcap", 0) != 0) {
    return;
  }
  for (int index = 0; index < node.input_count(); ++index) {
    const Value& input = *node.input(index);
    if (input.dtype != DType::kFloat32 || (index < 3 && input.shape.rank() != 4)) return;
  }
  const Shape& query = node.input(0)->shape;
  const Shape& key = node.input(1)->shape;
  const Value* mask = node.input(3);
  const bool mask_covers_keys =
      mask == nullptr || (mask->shape.rank() > 0 && ProvablyEqual(mask->shape.back(), key[2]));
  if (!ProvablyEqual(query[1], key[1]) || query[3] <= 0 || !mask_covers_keys) return;
  const float scale = node.attrs.Float("scale", 1 / std::sqrt(static_cast<float>(query[3])));
  node.SetOp(fused::kAttention, {{"scale", scale}});
  node.SetOutputs({node.output()});
}

}  // namespace

void RecognizeAttention(Model& model) {
  model.ForEachNode([&](Node& node) {
    if (node.op == "Softmax") AttentionMatcher(model, node).TryFuse();
    if (node.op == "Attention") LowerAttentionOperator(node);
  });
}

}  // namespace lamina
