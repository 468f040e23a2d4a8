#include "ops/forms/recurrent.h"

#include <algorithm>
#include <cmath>

#include "ops/families/math/layer_rules.h"

namespace lamina {
namespace {

using GateKind = GateFunction::Kind;

struct NamedGateFunction {
  std::string_view name;
  int parameters;  // How many it takes from the lists: an alpha, then a beta.
  GateFunction defaults;
};

constexpr NamedGateFunction kGateFunctions[] = {
    {"sigmoid", 0, {GateKind::kSigmoid}},
    {"tanh", 0, {GateKind::kTanh}},
    {"relu", 0, {GateKind::kRelu}},
    {"softsign", 0, {GateKind::kSoftsign}},
    {"softplus", 0, {GateKind::kSoftplus}},
    {"affine", 2, {GateKind::kAffine, 1, 0}},
    {"leakyrelu", 1, {GateKind::kLeakyRelu, 0.01F}},
    {"thresholdedrelu", 1, {GateKind::kThresholdedRelu, 1}},
    {"scaledtanh", 2, {GateKind::kScaledTanh, 1, 1}},
    {"hardsigmoid", 2, {GateKind::kHardSigmoid, 0.2F, 0.5F}},
    {"elu", 1, {GateKind::kElu, 1}},
};

const NamedGateFunction& FindGateFunction(std::string_view name) {
  const auto same_letter = [](char given, char lower) { return (given | ' ') == lower; };
  for (const NamedGateFunction& entry : kGateFunctions) {
    if (std::equal(name.begin(), name.end(), entry.name.begin(), entry.name.end(), same_letter)) {
      return entry;
    }
  }
  ThrowInvalid("'{}' is not an activation", name);
}

void TakeGateParameter(std::span<const float>& list, float& parameter) {
  if (list.empty()) return;
  parameter = list.front();
  list = list.subspan(1);
}

void ReadGateFunctions(const Attributes& attributes, Recurrence& cell) {
  const int count = std::max(cell.gates - 1, 1);
  const std::span<const std::string> names = attributes.Strings("activations");
  if (!names.empty() && std::ssize(names) < count * cell.directions) {
    ThrowInvalid("activations has {} names, and needs {}", names.size(), count * cell.directions);
  }
  std::span<const float> alphas = attributes.Floats("activation_alpha");
  std::span<const float> betas = attributes.Floats("activation_beta");
  for (int index = 0; index < count * cell.directions; ++index) {
    GateFunction& function = cell.functions[index / count][index % count];
    const GateKind usual = count > 1 && index % count == 0 ? GateKind::kSigmoid : GateKind::kTanh;
    function.kind = usual;
    if (names.empty()) continue;
    const NamedGateFunction& named = FindGateFunction(names[index]);
    function = named.defaults;
    if (named.parameters > 0) TakeGateParameter(alphas, function.alpha);
    if (named.parameters > 1) TakeGateParameter(betas, function.beta);
    cell.default_functions = cell.default_functions && function.kind == usual;
  }
}

void ReadRecurrentSizes(const Operation& op, Recurrence& cell) {
  const Shape x = ShapeOfRank(op, kRnnX, 3);
  cell.steps = x[cell.batch_first ? 1 : 0];
  cell.batch = x[cell.batch_first ? 0 : 1];
  cell.input_size = MergeDims(x[2], ShapeOfRank(op, kRnnWeights, 3)[2], "the input size");
  cell.hidden = ShapeOfRank(op, kRnnRecurrentWeights, 3)[2];
  if (op.attrs->Has("hidden_size")) {
    cell.hidden = MergeDims(cell.hidden, CountAttribute(op, "hidden_size", 0), "the hidden size");
  }
  const int64_t rows = MulDims(cell.gates, cell.hidden);
  RequireShape(op, kRnnWeights, {cell.directions, rows, cell.input_size});
  RequireShape(op, kRnnRecurrentWeights, {cell.directions, rows, cell.hidden});
  RequireShape(op, kRnnBias, {cell.directions, MulDims(2, rows)});
  RequireShape(op, kRnnLengths, {cell.batch});
  RequireShape(op, kRnnInitialHidden, cell.StateShape());
  RequireShape(op, kRnnInitialCell, cell.StateShape());
  RequireShape(op, kRnnPeepholes, {cell.directions, MulDims(3, cell.hidden)});
}

}  // namespace

double GateFunction::operator()(double x) const {
  switch (kind) {
    case Kind::kSigmoid:
      return 1 / (1 + std::exp(-x));
    case Kind::kRelu:
      return x < 0 ? 0 : x;
    case Kind::kSoftsign:
      return x / (1 + std::abs(x));
    case Kind::kSoftplus:
      return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x)));
    case Kind::kAffine:
      return alpha * x + beta;
    case Kind::kLeakyRelu:
      return x < 0 ? alpha * x : x;
    case Kind::kThresholdedRelu:
      return x > alpha ? x : 0;
    case Kind::kScaledTanh:
      return alpha * std::tanh(beta * x);
    case Kind::kHardSigmoid:
      return std::clamp(alpha * x + beta, 0.0, 1.0);
    case Kind::kElu:
      return x < 0 ? alpha * std::expm1(x) : x;
    case Kind::kTanh:
      break;
  }
  return std::tanh(x);
}

Recurrence Recurrence::Read(const Operation& op) {
  const int direction = ReadChoice(op, "direction", {"forward", "reverse", "bidirectional"});
  const std::string_view name = op.def->name;
  Recurrence cell{.gates = name.ends_with("LSTM") ? 4 : (name.ends_with("GRU") ? 3 : 1),
                  .directions = direction == 2 ? 2 : 1,
                  .reverse = direction == 1,
                  .batch_first = op.attrs->Flag("layout"),
                  .linear_before_reset = op.attrs->Flag("linear_before_reset"),
                  .input_forget = op.attrs->Flag("input_forget"),
                  .clip = op.attrs->Float("clip", HUGE_VALF),
                  .cell_clip = op.attrs->Float("cell_clip", HUGE_VALF)};
  if (!(cell.cell_clip > 0)) ThrowInvalid("cell_clip is {}, and must be positive", cell.cell_clip);
  if (!(cell.clip > 0)) ThrowInvalid("clip is {}, and must be positive", cell.clip);
  ReadGateFunctions(*op.attrs, cell);
  ReadRecurrentSizes(op, cell);
  return cell;
}

bool Recurrence::IsOrdinary(const Operation& op) const {
  return default_functions && std::isinf(clip) && !input_forget && !op.has_input(kRnnPeepholes);
}

int64_t Recurrence::LengthOf(const Operation& op, int64_t sample) const {
  const int64_t length = op.has_input(kRnnLengths) ? op.input(kRnnLengths).IntAt(sample) : steps;
  if (length < 0 || length > steps) {
    ThrowInvalid("a sequence length of {} is outside the input's {} steps", length, steps);
  }
  return length;
}

Shape Recurrence::OutputShape() const {
  if (batch_first) return {batch, steps, directions, hidden};
  return {steps, directions, batch, hidden};
}

Shape Recurrence::StateShape() const {
  return batch_first ? Shape{batch, directions, hidden} : Shape{directions, batch, hidden};
}

}  // namespace lamina
