#include <algorithm>
#include <cmath>
#include <utility>

#include "ops/families/families.h"
#include "ops/families/math/layer_rules.h"
#include "ops/forms/rows.h"
#include "ops/forms/softmax.h"

namespace lamina {
namespace {

bool IsLpNorm(const Operation& op) { return op.def->name == "LpNormalization"; }

// Before opset 13, the softmax family flattens everything from the axis on.
bool FlattensFromAxis(const Operation& op) { return op.opset < 13 && !IsLpNorm(op); }

int LineAxis(const Operation& op) {
  return NormalizeAxis(op.attrs->Int("axis", FlattensFromAxis(op) ? 1 : -1), op.input(0).rank());
}

void InferLines(const Operation& op) {
  if (op.input(0).shape.has_rank()) LineAxis(op);
  const int64_t power = op.attrs->Int("p", 2);
  if (power != 1 && power != 2) ThrowInvalid("p is {}, and must be 1 or 2", power);
  SetOutput(op, 0, RequireFloats(op), op.input(0).shape);
}

void TransformLines(const Operation& op, Workspace workspace,
                    void (*transform)(std::span<double>)) {
  const TensorView& x = op.input(0);
  const TensorView& y = op.output(0);
  const AxisSplit lines = SoftmaxLines(op);
  const std::span<double> line = workspace.Take<double>(lines.length);
  for (int64_t index = 0; index < lines.outer * lines.inner; ++index) {
    const int64_t first = lines.Offset(index / lines.inner, 0, index % lines.inner);
    for (int64_t k = 0; k < lines.length; ++k) line[k] = x.DoubleAt(first + k * lines.inner);
    transform(line);
    for (int64_t k = 0; k < lines.length; ++k) {
      StoreFromDouble(y.dtype, y.data, first + k * lines.inner, line[k]);
    }
  }
}

int64_t LineWorkspace(const Operation& op) {
  return Workspace::BytesFor<double>(SoftmaxLines(op).length);
}

void LogSoftmaxLine(std::span<double> line) {
  const double largest = *std::max_element(line.begin(), line.end());
  double sum = 0;
  for (const double value : line) sum += std::exp(value - largest);
  for (double& value : line) value = value - largest - std::log(sum);
}

void HardmaxLine(std::span<double> line) {
  const auto largest = std::max_element(line.begin(), line.end());
  std::fill(line.begin(), line.end(), 0.0);
  *largest = 1;
}

template <int kPower>
void UnitNormLine(std::span<double> line) {
  double norm = 0;
  for (const double value : line) norm += kPower == 1 ? std::abs(value) : value * value;
  if (kPower == 2) norm = std::sqrt(norm);
  for (double& value : line) value = norm == 0 ? 0 : value / norm;
}

template <void (*kTransform)(std::span<double>)>
void RunLines(const Operation& op, Workspace workspace) {
  TransformLines(op, workspace, kTransform);
}

void RunLpNorm(const Operation& op, Workspace workspace) {
  TransformLines(op, workspace, op.attrs->Int("p", 2) == 1 ? UnitNormLine<1> : UnitNormLine<2>);
}

constexpr OpDef LineOp(std::string_view name, std::string_view attributes,
                       void (*run)(const Operation&, Workspace)) {
  return {.name = name,
          .attributes = attributes,
          .infer = InferLines,
          .run = run,
          .workspace_bytes = LineWorkspace,
          .flops = [](const Operation& op) { return 4.0 * op.input(0).count(); },
          .input_rows = [](const Operation& op, int input,
                           RowRange rows) { return LeadingRows(op, input, rows, LineAxis(op)); }};
}

constexpr OpDef kSoftmaxOps[] = {
    LineOp("Softmax", "axis", RunLines<SoftmaxInPlace>),
    LineOp("LogSoftmax", "axis", RunLines<LogSoftmaxLine>),
    LineOp("Hardmax", "axis", RunLines<HardmaxLine>),
    LineOp("LpNormalization", "axis p", RunLpNorm),
};

}  // namespace

AxisSplit SoftmaxLines(const Operation& op) {
  AxisSplit lines = SplitAtAxis(op.input(0).shape, LineAxis(op));
  if (FlattensFromAxis(op)) lines.length *= std::exchange(lines.inner, 1);
  return lines;
}

void SoftmaxInPlace(std::span<double> line) {
  if (line.empty()) return;
  const double largest = *std::max_element(line.begin(), line.end());
  double sum = 0;
  for (double& value : line) {
    value = std::exp(value - largest);
    sum += value;
  }
  for (double& value : line) value /= sum;
}

void SoftmaxOfVisibleKeys(std::span<double> line) {
  if (std::count(line.begin(), line.end(), -HUGE_VAL) < std::ssize(line))
    return SoftmaxInPlace(line);
  std::fill(line.begin(), line.end(), 0.0);
}

Family<OpDef> SoftmaxOps() { return kFamilyOf<kSoftmaxOps>; }

}  // namespace lamina
