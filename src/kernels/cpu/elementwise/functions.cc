#include "kernels/cpu/elementwise/functions.h"

#include <cmath>

#include "kernels/cpu/elementwise/kernels.h"
#include "kernels/cpu/shares.h"

namespace lamina::cpu {
namespace {

using UnaryKind = UnaryFunction::Kind;

std::optional<UnaryFunction> ReadFractionalPower(const Operation& op) {
  const TensorView& exponent = op.input(1);
  if (!op.constant_inputs.Has(1) || exponent.dtype != DType::kFloat32 || exponent.count() != 1)
    return std::nullopt;
  const float value = *exponent.as<float>();
  if (!std::isfinite(value) || value == std::floor(value)) return std::nullopt;
  return UnaryFunction{value == 0.5F ? UnaryKind::kHalfPower : UnaryKind::kFractionalPower, value};
}

std::optional<UnaryFunction> ReadUnaryFunction(const Operation& op) {
  constexpr std::pair<std::string_view, UnaryKind> kPlainFunctions[] = {
      {"Softplus", UnaryKind::kSoftplus}, {"Mish", UnaryKind::kMish},
      {"Softsign", UnaryKind::kSoftsign}, {"Sin", UnaryKind::kSin},
      {"Cos", UnaryKind::kCos},           {"Floor", UnaryKind::kFloor},
      {"Ceil", UnaryKind::kCeil},         {"Round", UnaryKind::kRound}};
  if (op.input(0).dtype != DType::kFloat32) return std::nullopt;
  const std::string_view name = op.def->name;
  for (const auto& [plain_name, kind] : kPlainFunctions) {
    if (name == plain_name) return UnaryFunction{kind};
  }
  if (name == "Clip") return UnaryFunction{UnaryKind::kClip};
  if (name == "Pow") return ReadFractionalPower(op);
  if (name == "Selu") {
    return UnaryFunction{UnaryKind::kExponentialUnit, op.attrs->Float("alpha", 1.6732632F),
                         op.attrs->Float("gamma", 1.050701F)};
  }
  const float alpha = op.attrs->Float("alpha", 1);
  if (name == "Elu") return UnaryFunction{UnaryKind::kExponentialUnit, alpha};
  if (name == "Celu" && alpha > 0)
    return UnaryFunction{UnaryKind::kExponentialUnit, alpha, 1, 1 / alpha};
  return std::nullopt;
}

// No number is beyond a bound of NaN, which is why such a Clip is no Max and Min.
float ReadClipBound(const Operation& op, int input, std::string_view attribute, float none) {
  const bool is_input = op.has_input(input) && op.input(input).count() > 0;
  const float bound = is_input ? *op.input(input).as<float>() : op.attrs->Float(attribute, none);
  return std::isnan(bound) ? none : bound;
}

class UnaryFunctionKernel final : public Kernel {
 public:
  UnaryFunctionKernel(const Operation& op, const PrepareOptions& options)
      : routines_(SelectUnaryRoutines(options.isa)),
        function_(ReadUnaryFunction(op).value()),
        count_(op.output(0).count()) {}

  void Run(const Operation& op, const RunContext& context) const override {
    UnaryFunction function = function_;
    if (function.kind == UnaryKind::kClip) {
      function.alpha = ReadClipBound(op, 1, "min", -INFINITY);
      function.gain = ReadClipBound(op, 2, "max", INFINITY);
    }
    ForEachShare(context.pool, count_, kMinShareElements, kAlignment,
                 [&](int64_t begin, int64_t end, int) {
                   routines_.apply(function, op.input(0).as<float>() + begin,
                                   op.output(0).as<float>() + begin, end - begin);
                 });
  }

 private:
  const UnaryRoutines& routines_;
  UnaryFunction function_;
  int64_t count_;
};

}  // namespace

bool HasUnaryFunction(const Operation& op) { return ReadUnaryFunction(op).has_value(); }

std::unique_ptr<Kernel> PrepareUnaryFunction(const Operation& op, const PrepareOptions& options) {
  return Prepare<UnaryFunctionKernel>(op, options);
}

}  // namespace lamina::cpu
