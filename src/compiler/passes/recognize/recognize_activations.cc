#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "compiler/passes/numerics/constant_facts.h"
#include "compiler/passes/numerics/exact_readers.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/recognize/activation_of.h"
#include "compiler/rewrite.h"
#include "ops/elementwise_program.h"
#include "ops/fused.h"

// GELU, SiLU and hard-swish are all (gain * gate(polynomial(x)) + offset) * x, which exporters
// multiply out in many orders. So the arithmetic is followed, rather than lists of nodes matched.
namespace lamina {
namespace {

using Cubic = std::array<double, 4>;  // Coefficients, from the constant term up.

// The longest chain in any of the patterns: the cubic inside the tanh form of GELU.
constexpr int kMaxPolynomialDepth = 6;

std::optional<Cubic> MultiplyCubics(const Cubic& a, const Cubic& b) {
  Cubic product{};
  for (size_t i = 0; i < a.size(); ++i) {
    for (size_t j = 0; j < b.size(); ++j) {
      if (a[i] == 0 || b[j] == 0) continue;
      if (i + j >= product.size()) return std::nullopt;
      product[i + j] += a[i] * b[j];
    }
  }
  return product;
}

// `value` as a polynomial in `x`. The nodes on the way are added to `nodes`.
std::optional<Cubic> AsPolynomial(const Value* value, const Value* x, std::vector<Node*>& nodes,
                                  int depth = kMaxPolynomialDepth) {
  if (value == x) return Cubic{0, 1};
  if (const std::optional<double> scalar = ScalarOf(value)) return Cubic{*scalar};
  Node* node = value->producer();
  if (node == nullptr || depth == 0) return std::nullopt;
  if (node->op != "Add" && node->op != "Mul" && node->op != "Div" && node->op != "Pow")
    return std::nullopt;
  nodes.push_back(node);
  std::optional<Cubic> a = AsPolynomial(node->input(0), x, nodes, depth - 1);
  const std::optional<Cubic> b = a ? AsPolynomial(node->input(1), x, nodes, depth - 1) : a;
  if (!a || !b) return std::nullopt;
  if (node->op == "Mul") return MultiplyCubics(*a, *b);
  if (node->op == "Add") {
    for (size_t power = 0; power < a->size(); ++power) {
      if ((*a)[power] * (*b)[power] < 0) return std::nullopt;  // Infinities would not cancel.
      (*a)[power] += (*b)[power];
    }
    return a;
  }
  const double right = ScalarOf(node->input(1)).value_or(0);
  if (node->op == "Div") return right != 0 ? MultiplyCubics(*a, {1 / right}) : std::nullopt;
  const std::optional<Cubic> square = MultiplyCubics(*a, *a);
  return right == 3 && square ? MultiplyCubics(*square, *a) : std::nullopt;
}

// How far a pattern's constants may be from the true ones: as written to five digits, or as rounded
// to float16.
constexpr double kWrittenTolerance = 1e-5;
constexpr double kFloat16Tolerance = 2e-4;

// (gain * gate(argument) + offset), and times x if `times_x`.
struct GatedForm {
  Cubic argument{};
  double gain = 1;
  double offset = 0;
  bool times_x = false;
};

std::optional<Activation> NameGatedForm(const Node& gate, const GatedForm& form, double tolerance) {
  const auto is_about = [tolerance](double value, double expected) {
    return std::abs(value - expected) <= tolerance * std::abs(expected);
  };
  const auto argument_is = [&](const Cubic& expected) {
    return std::equal(expected.begin(), expected.end(), form.argument.begin(), is_about);
  };
  const bool gelu_outside = form.times_x && is_about(form.gain, 0.5) && is_about(form.offset, 0.5);
  if (gate.op == "Erf") {
    if (gelu_outside && argument_is({0, 1 / std::numbers::sqrt2}))
      return Activation{ActivationKind::kGelu};
    return std::nullopt;
  }
  const std::optional<Activation> inner = ActivationOf(gate);
  if (!inner) return std::nullopt;
  const double root = std::sqrt(2 / std::numbers::pi);
  if (inner->kind == ActivationKind::kTanh && gelu_outside &&
      argument_is({0, root, 0, root * 0.044715})) {
    return Activation{ActivationKind::kGeluTanh};
  }
  if (form.offset != 0 || form.argument[2] != 0 || form.argument[3] != 0) return std::nullopt;
  if (inner->kind == ActivationKind::kSigmoid && form.times_x && form.gain == 1 &&
      form.argument == Cubic{0, 1}) {
    return Activation{ActivationKind::kSilu};
  }
  const auto hard = [&form](double alpha, double beta) {
    return Activation{form.times_x ? ActivationKind::kHardSwish : ActivationKind::kHardSigmoid,
                      static_cast<float>(alpha * form.argument[1]),
                      static_cast<float>(alpha * form.argument[0] + beta)};
  };
  if (inner->kind == ActivationKind::kHardSigmoid && form.times_x && form.gain == 1) {
    return hard(inner->alpha, inner->beta);
  }
  if (inner->kind == ActivationKind::kClip && inner->alpha == 0 && inner->beta > 0 &&
      is_about(form.gain * inner->beta, 1)) {
    return hard(1.0 / inner->beta, 0);
  }
  return std::nullopt;
}

// Extends the form by `user`, which reads the form's value so far.
bool ExtendGatedForm(GatedForm& form, const Node& user, const Value* so_far, const Value* x,
                     std::vector<Node*>& nodes) {
  if (user.op != "Add" && user.op != "Mul" && user.op != "Div") return false;
  const std::optional<Cubic> other = AsPolynomial(OtherInput(user, so_far), x, nodes, 1);
  if (!other) return false;
  const auto [constant, linear, square, cube] = *other;
  if (square != 0 || cube != 0 ||
      (linear != 0 && (constant != 0 || form.times_x || user.op != "Mul")))
    return false;
  if (user.op == "Add") {
    form.offset += constant;
    return !form.times_x;
  }
  if (user.op == "Div" && (user.input(0) != so_far || constant == 0)) return false;
  const double factor = user.op == "Div" ? 1 / constant : constant + linear;
  form.gain *= factor;
  form.offset *= factor;
  form.times_x = form.times_x || linear != 0;
  return true;
}

struct ActivationMatch {
  Value* x = nullptr;
  Activation activation;
  std::vector<Node*> nodes;             // The last one gives the result.
  std::optional<std::string> obstacle;  // To the first match that was not valid.
};

std::optional<std::string> ActivationObstacle(const Node& gate, const GatedForm& form, Value* x,
                                              const std::vector<Node*>& nodes,
                                              const ExactReader& reader) {
  if (!IsClosedGroup(nodes, *nodes.back(), {x})) return kNotClosed;
  if (nodes.back()->output()->shape != x->shape) return "a constant adds axes";
  // Multiplied out, a clip's corners and whole steps are no longer where they were.
  const bool is_piecewise = gate.op == "Clip" || gate.op == "HardSigmoid";
  if (is_piecewise && reader.is_direct()) return reader.reason;
  bool all_float16 = true;
  for (const Node* node : nodes) {
    for (const Value* input : node->inputs()) {
      const std::optional<double> scalar = node != &gate ? ScalarOf(input) : std::nullopt;
      if (!scalar) continue;
      if (!IsModerate(*scalar)) return "one of its constants is zero or extreme";
      all_float16 = all_float16 && ToFloat(ToFloat16(*scalar)) == *scalar;
    }
  }
  if (!all_float16 && !NameGatedForm(gate, form, kWrittenTolerance)) {
    return "its constants are only near those of the activation";
  }
  return std::nullopt;
}

// Replaces `best` with any larger match that has `gate` at its heart and `x` as its input.
void MatchActivation(Node& gate, Value* x, const ExactReaders& readers, ActivationMatch& best) {
  std::vector<Node*> nodes;
  const std::optional<Cubic> argument = AsPolynomial(gate.input(0), x, nodes);
  if (!argument) return;
  nodes.push_back(&gate);
  GatedForm form{*argument};
  const Value* so_far = gate.output();
  for (int step = 0; step < 3; ++step) {
    Node* user = so_far->sole_user();
    if (user == nullptr || !ExtendGatedForm(form, *user, so_far, x, nodes)) return;
    nodes.push_back(user);
    so_far = user->output();
    const std::optional<Activation> activation = NameGatedForm(gate, form, kFloat16Tolerance);
    if (!activation || nodes.size() <= best.nodes.size()) continue;
    std::optional<std::string> obstacle =
        ActivationObstacle(gate, form, x, nodes, readers.Of(*so_far));
    if (!obstacle) best = {x, *activation, nodes};
    if (!best.obstacle) best.obstacle = std::move(obstacle);
  }
}

// The operand of an arithmetic node that is not a scalar.
Value* VariableOperand(const Value* value) {
  const Node* node = value->producer();
  if (node == nullptr || node->input_count() != 2) return nullptr;
  return node->input(ScalarOf(node->input(0)) ? 1 : 0);
}

}  // namespace

void RecognizeActivations(Model& model) {
  const ExactReaders readers(model);
  model.ForEachNode([&](Node& gate) {
    const bool is_gate = gate.op == "Erf" || gate.op == "Tanh" || gate.op == "Sigmoid" ||
                         gate.op == "HardSigmoid" || gate.op == "Clip";
    if (!is_gate || gate.output()->dtype != DType::kFloat32) return;
    ActivationMatch best;
    Value* x = gate.input(0);
    for (int depth = 0; x != nullptr && x->dtype == DType::kFloat32 && depth <= kMaxPolynomialDepth;
         ++depth) {
      MatchActivation(gate, x, readers, best);
      x = VariableOperand(x);
    }
    if (best.nodes.empty() || model.exact) {
      if (!best.nodes.empty()) best.obstacle = kExactBuild;
      if (best.obstacle) model.Decline(gate, "fuse an activation", *std::move(best.obstacle));
      return;
    }
    ElementwiseProgram program;
    program.Append({.kind = StepKind::kActivate, .activation = best.activation});
    Attributes attributes;
    program.Write(attributes);
    FuseGroup(model, best.nodes, *best.nodes.back(), gate, fused::kElementwise, {best.x},
              attributes);
  });
}

}  // namespace lamina
