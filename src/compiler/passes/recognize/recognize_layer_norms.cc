#include "compiler/passes/numerics/constant_facts.h"
#include "compiler/passes/numerics/exact_readers.h"
#include "compiler/passes/passes.h"
#include "compiler/rewrite.h"
#include "ops/fused.h"

namespace lamina {
namespace {

constexpr std::string_view kFuseNorm = "fuse a norm";

Attributes NormAttributes(double epsilon, bool rms) {
  return {{"epsilon", static_cast<float>(epsilon)}, {"rms", int64_t{rms ? 1 : 0}}};
}

bool IsLastAxis(int64_t axis, const Value& x) {
  return axis == -1 || (x.shape.has_rank() && axis == x.shape.rank() - 1);
}

// Whether `vector` has one float for each element of x's last axis.
bool SpansLastAxis(const Value* vector, const Value& x) {
  return vector != nullptr && vector->dtype == DType::kFloat32 && vector->shape.is_static() &&
         x.shape.rank() >= 1 && vector->shape == Shape{x.shape.back()};
}

std::optional<std::string> NormOperatorObstacle(const Node& node) {
  const Value& x = *node.input(0);
  if (x.dtype != DType::kFloat32) return "it is not in float32";
  if (!IsLastAxis(node.attrs.Int("axis", -1), x)) return "it is over more than the last axis";
  if (!UsesOnlyFirstOutput(node)) return "its statistics are outputs too";
  if (!SpansLastAxis(node.input(1), x) ||
      (node.input(2) != nullptr && !SpansLastAxis(node.input(2), x))) {
    return "its scale or its bias is not a vector along the last axis";
  }
  return std::nullopt;
}

void LowerNormOperator(Model& model, Node& node) {
  if (std::optional<std::string> obstacle = NormOperatorObstacle(node)) {
    model.Decline(node, kFuseNorm, *std::move(obstacle));
    return;
  }
  node.SetOp(fused::kLayerNorm,
             NormAttributes(node.attrs.Float("epsilon", 1e-5F), node.op == "RMSNormalization"));
  node.SetOutputs({node.output()});
}

Node* LastAxisMean(const Value* value) {
  Node* mean = ProducerIf(value, "ReduceMean");
  if (mean == nullptr || !mean->attrs.Flag("keepdims", true)) return nullptr;
  const std::optional<IntVector> axes = ListOperand(*mean, "axes", 1);
  return axes && axes->size() == 1 && IsLastAxis(axes->front(), *mean->input(0)) ? mean : nullptr;
}

Node* SquareOf(const Value* value) {
  if (Node* power = ProducerIf(value, "Pow"))
    return ScalarOf(power->input(1)) == 2 ? power : nullptr;
  Node* product = ProducerIf(value, "Mul");
  return product != nullptr && product->input(0) == product->input(1) ? product : nullptr;
}

// Appends the nodes that divide `centered` by `root`, directly or through its reciprocal.
bool MatchDivision(const Value* centered, const Value* root, std::vector<Node*>& nodes) {
  Node* user = root->sole_user();
  if (user == nullptr) return false;
  nodes.push_back(user);
  if (user->op == "Div" && user->input(0) == centered) return true;
  if (user->op != "Reciprocal" && (user->op != "Div" || ScalarOf(user->input(0)) != 1))
    return false;
  Node* product = SoleUserIf(user->output(), "Mul");
  nodes.push_back(product);
  return product != nullptr && OtherInput(*product, user->output()) == centered;
}

// Appends a following `op` with a vector over the last axis, and returns that vector.
Value* MatchAffineStep(std::string_view op, const Value& x, std::vector<Node*>& nodes) {
  const Value* so_far = nodes.back()->output();
  Node* user = SoleUserIf(so_far, op);
  Value* vector = user != nullptr ? OtherInput(*user, so_far) : nullptr;
  if (!SpansLastAxis(vector, x)) return nullptr;
  nodes.push_back(user);
  return vector;
}

// Before opset 17, exporters spell the norm out around its one square root.
bool RecognizeSpelledOutNorm(Model& model, const ExactReaders& readers, Node& root) {
  Node* add_epsilon = ProducerIf(root.input(0), "Add");
  if (add_epsilon == nullptr || root.output()->dtype != DType::kFloat32) return false;
  const int epsilon_index = ScalarOf(add_epsilon->input(1)) ? 1 : 0;
  const std::optional<double> epsilon = ScalarOf(add_epsilon->input(epsilon_index));
  Node* variance = LastAxisMean(add_epsilon->input(1 - epsilon_index));
  Node* square = variance != nullptr ? SquareOf(variance->input(0)) : nullptr;
  if (!epsilon || square == nullptr) return false;

  Value* centered = square->input(0);
  Node* subtract = ProducerIf(centered, "Sub");
  Node* mean = subtract != nullptr ? LastAxisMean(subtract->input(1)) : nullptr;
  const bool rms = mean == nullptr || mean->input(0) != subtract->input(0);
  Value* x = rms ? centered : mean->input(0);
  std::vector<Node*> nodes = {square, variance, add_epsilon, &root};
  if (!rms) nodes.insert(nodes.begin(), {mean, subtract});
  if (x->shape.rank() < 1 || !MatchDivision(centered, root.output(), nodes)) return false;

  Value* scale = MatchAffineStep("Mul", *x, nodes);
  Value* bias = scale != nullptr ? MatchAffineStep("Add", *x, nodes) : nullptr;
  Node& last = *nodes.back();
  const auto decline = [&](std::string reason) {
    return model.Decline(*nodes.front(), kFuseNorm, std::move(reason));
  };
  if (last.output()->shape.rank() != x->shape.rank()) return decline("a constant adds axes");
  if (!IsClosedGroup(nodes, last, {x, scale, bias})) return decline(kNotClosed);
  // The kernel multiplies by the root's reciprocal. After an irregular scale, that cannot show.
  const bool blurred = !model.exact && scale != nullptr && scale->is_constant() &&
                       !HoldsSmallIntegers(scale->constant);
  if (const ExactReader& reader = readers.Of(*last.output()); reader.is_direct() && !blurred) {
    return decline(reader.reason);
  }
  if (scale == nullptr) {
    constexpr int64_t kLongestMadeUpScale = 1 << 16;
    if (!IsKnown(x->shape.back()) || x->shape.back() > kLongestMadeUpScale) {
      return decline("it has no scale, and its last axis is unknown or very long");
    }
    scale = FloatConstant(model, last.output()->name + ":scale", {x->shape.back()}, 1);
  }
  FuseGroup(model, nodes, last, *nodes.front(), fused::kLayerNorm, {x, scale, bias},
            NormAttributes(*epsilon, rms));
  return true;
}

}  // namespace

void RecognizeLayerNorms(Model& model) {
  const ExactReaders readers(model);
  model.ForEachNode([&](Node& node) {
    if (node.op == "LayerNormalization" || node.op == "RMSNormalization")
      LowerNormOperator(model, node);
    if (node.op == "Sqrt") RecognizeSpelledOutNorm(model, readers, node);
  });
}

}  // namespace lamina
