#include "compiler/passes/recognize/attention_operator.h"

#include <cmath>

#include "compiler/passes/numerics/constant_facts.h"
#include "compiler/passes/numerics/exact_readers.h"
#include "compiler/rewrite.h"
#include "graph/composite.h"
#include "ops/forms/attention_layout.h"
#include "ops/fused.h"

namespace lamina {
namespace {

constexpr std::string_view kOperandOrders[] = {"q_perm", "k_perm", "v_perm"};

// The kernels read and write heads in any order of axes, so transposes around them are wasted.
void AbsorbTransposes(Model& model, Node& attention) {
  std::vector<Node*> nodes;
  std::vector<Value*> inputs = attention.inputs();
  Attributes attributes = attention.attrs;
  for (const int input : {fused::kQuery, fused::kKey, fused::kValue}) {
    while (inputs[input]->uses().size() == 1 && ProducerIf(inputs[input], "Transpose") != nullptr) {
      Node* transpose = nodes.emplace_back(inputs[input]->producer());
      const std::span<const int64_t> given = attributes.Ints(kOperandOrders[input]);
      IntVector order =
          given.empty() ? IdentityPermutation(4) : IntVector(given.begin(), given.end());
      const IntVector earlier = PermutationOf(*transpose);
      for (int64_t& axis : order) axis = earlier[axis];
      attributes.Set(kOperandOrders[input], order);
      inputs[input] = transpose->input(0);
    }
  }
  nodes.push_back(&attention);
  Node* after = SoleUserIf(attention.output(), "Transpose");
  if (after != nullptr && !attributes.Has("y_perm")) {
    attributes.Set("y_perm", PermutationOf(*nodes.emplace_back(after)));
  }
  if (nodes.size() == 1 || !IsClosedGroup(nodes, *nodes.back(), inputs)) return;
  FuseGroup(model, nodes, *nodes.back(), attention, fused::kAttention, inputs, attributes);
}

class AttentionOperator {
 public:
  explicit AttentionOperator(Node& node) : node_(node) {
    NodeOperands operands(node);
    for (const int input : {kQ, kK, kV}) {
      heads_[input] = SplitHeads(operands.operation(), node.input(input)->shape,
                                 input == kQ ? "q_num_heads" : "kv_num_heads")
                          .shape;
    }
  }

  std::optional<std::string> Obstacle() const {
    if (std::ssize(node_.outputs()) > kScores && !node_.output(kScores)->uses().empty()) {
      return "its scores are an output too";
    }
    for (const int input : {kQ, kK, kV}) {
      if (node_.input(input)->dtype != DType::kFloat32) return "it is not in float32";
      if (!node_.input(input)->shape.has_rank()) return "the ranks of its operands are not known";
      if (heads_[input][3] <= 0 && (input == kQ || IsFlat(input) || IsFlat(kQ))) {
        return "the size of its heads is not known";
      }
    }
    if (Group() == kUnknownDim) return "the numbers of its heads are not known";
    if (node_.attrs.Has("scale") && !IsModerate(node_.attrs.Float("scale"))) {
      return "its scale is extreme";
    }
    const Value* mask = node_.input(kAttentionMask);
    if (mask == nullptr) return std::nullopt;
    if (!mask->shape.has_rank()) return "the rank of its mask is not known";
    if (mask->dtype != DType::kFloat32 && mask->dtype != DType::kBool) {
      return "its mask is neither float32 nor bool";
    }
    return std::nullopt;
  }

  bool FitsFirstRelease() const {
    const Value* mask = node_.input(kAttentionMask);
    return node_.input_count() <= kPastK && UsesOnlyFirstOutput(node_) && !SkipsPadding() &&
           !node_.attrs.Flag("is_causal") && Group() == 1 &&
           !(node_.attrs.Float("softcap", 0) > 0) &&
           (mask == nullptr || mask->dtype == DType::kFloat32);
  }

  // The operator weighs padding by zero, which differs from skipping it if it holds NaNs.
  bool SkipsPadding() const { return node_.input(kLengths) != nullptr || MaskMayStopShort(); }

  void Lower(Model& model) const {
    Expansion e(model, node_, Expansion::kInferNow);
    Attributes attributes = {
        {"scale", node_.attrs.Float("scale", 1 / std::sqrt(static_cast<float>(heads_[kQ][3])))},
        {"zero_masked_rows", static_cast<int64_t>(fused::ZeroedRows::kMasked)}};
    if (Group() != 1) attributes.Set("group", Group());
    if (const float cap = node_.attrs.Float("softcap", 0); cap > 0) attributes.Set("softcap", cap);

    std::vector<Value*> inputs(fused::kFirstPositions + 1);
    for (const int input : {kQ, kK, kV}) inputs[input] = Operand(e, input, attributes);
    inputs[fused::kMask] = node_.input(kAttentionMask);
    inputs[fused::kKeyCounts] = KeyCounts(e);
    if (node_.attrs.Flag("is_causal")) {
      attributes.Set("causal", int64_t{1});
      attributes.Set("weighs_later", int64_t{1});
      if (node_.input(kPastK) != nullptr) inputs.back() = e.Dims(node_.input(kPastK), 2, 3);
    }
    if (IsFlat(kQ)) attributes.Set("y_perm", LengthFirst());
    Value* result = e.Main(e.Add(fused::kAttention, inputs, attributes));
    Node& attention = *result->producer();
    if (IsFlat(kQ)) {
      result = e.Add("Reshape", {result, e.Ints({0, 0, CheckedMul(heads_[kQ][1], heads_[kV][3])})});
    }
    e.SetOutput(0, result);
    e.Finish();
    AbsorbTransposes(model, attention);
  }

 private:
  enum Input { kQ, kK, kV, kAttentionMask, kPastK, kPastV, kLengths };
  static constexpr int kScores = 3;  // The presents are outputs kK and kV.

  static IntVector LengthFirst() { return {0, 2, 1, 3}; }

  bool IsFlat(int input) const { return node_.input(input)->shape.rank() == 3; }

  int64_t Group() const {
    if (ProvablyEqual(heads_[kQ][1], heads_[kK][1])) return 1;
    return heads_[kQ][1] > 0 && heads_[kK][1] > 0 ? heads_[kQ][1] / heads_[kK][1] : kUnknownDim;
  }

  // Since opset 24, a mask hides the keys that it does not reach.
  bool MaskMayStopShort() const {
    const Value* mask = node_.input(kAttentionMask);
    return node_.opset >= 24 && mask != nullptr && mask->shape.rank() > 0 &&
           (node_.input(kPastK) != nullptr || !ProvablyEqual(mask->shape.back(), heads_[kK][2]));
  }

  Value* Operand(Expansion& e, int input, Attributes& attributes) const {
    Value* tensor = node_.input(input);
    Value* past = input == kQ ? nullptr : node_.input(kPastK + input - kK);
    const bool is_output = input != kQ && e.Wants(input);
    if (IsFlat(input)) {
      tensor = e.Add("Reshape", {tensor, e.Ints({0, 0, heads_[input][1], heads_[input][3]})});
      if (past != nullptr || is_output) {
        tensor = e.Transpose(tensor, LengthFirst());
      } else {
        attributes.Set(kOperandOrders[input], LengthFirst());
      }
    }
    if (past != nullptr) tensor = e.Add("Concat", {past, tensor}, {{"axis", int64_t{2}}});
    if (is_output) e.SetOutput(input, tensor);
    return tensor;
  }

  Value* KeyCounts(Expansion& e) const {
    Value* lengths = node_.input(kLengths);
    if (!MaskMayStopShort()) return lengths;
    const int rank = node_.input(kAttentionMask)->shape.rank();
    Value* covered = e.Dims(node_.input(kAttentionMask), rank - 1, rank);
    return lengths != nullptr ? e.Add("Min", {lengths, covered}) : covered;
  }

  Node& node_;
  Shape heads_[3];  // Of the queries, keys and values: [batch, heads, length, depth].
};

}  // namespace

void LowerAttentionOperator(Model& model, Node& node, AttentionForms forms) {
  const AttentionOperator attention(node);
  std::optional<std::string> obstacle = attention.Obstacle();
  if (!obstacle && model.exact && attention.SkipsPadding()) obstacle = kExactBuild;
  if (!obstacle && forms == AttentionForms::kFirstRelease && !attention.FitsFirstRelease()) {
    obstacle = "the runtime has only plain attention";
  }
  if (obstacle) {
    model.Decline(node, kFuseAttention, *std::move(obstacle));
  } else {
    attention.Lower(model);
  }
}

}  // namespace lamina
