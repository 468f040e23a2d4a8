#include <cmath>

#include "ops/activation.h"
#include "ops/families/families.h"
#include "ops/numbers.h"
#include "ops/operands.h"

namespace lamina {
namespace {

using UnaryKernel = void (*)(const Operation&, Workspace);

template <const TypeSet& kAllowed>
void InferUnary(const Operation& op) {
  RequireType(op, 0, kAllowed);
  InferLikeInput(op);
}

// For operators whose attributes are all floats.
template <const TypeSet& kAllowed>
void InferUnaryWithCoefficients(const Operation& op) {
  for (const Attribute& attribute : op.attrs->entries()) op.attrs->Float(attribute.name);
  InferUnary<kAllowed>(op);
}

void InferFloatPredicate(const Operation& op) {
  RequireType(op, 0, kFloatTypes);
  for (const Attribute& attribute : op.attrs->entries()) op.attrs->Flag(attribute.name);
  SetOutput(op, 0, DType::kBool, op.input(0).shape);
}

template <typename Wide, typename Function>
void MapElements(const Operation& op, const Function& function) {
  TransformNumbers<Wide>(op.input(0), op.output(0), [&](std::span<Wide> values) {
    for (Wide& value : values) value = function(value);
  });
}

// For functions that must keep 64-bit integers exact.
template <typename Function>
void MapExactly(const Operation& op, const Function& function) {
  DispatchWide(op.input(0).dtype, [&]<typename Wide>(Wide) { MapElements<Wide>(op, function); });
}

void MapReals(const Operation& op, FunctionRef<double(double)> function) {
  MapElements<double>(op, function);
}

template <double (*kFunction)(double)>
void RunRealFunction(const Operation& op, Workspace) {
  MapReals(op, [](double x) { return kFunction(x); });
}

void MapActivation(const Operation& op, const Activation& activation) {
  MapReals(op, [&](double x) { return activation.Apply(x); });
}

double ReciprocalOf(double x) { return 1 / x; }
double SigmoidOf(double x) { return 1 / (1 + std::exp(-x)); }
double SoftplusOf(double x) { return MaxOrNan(x, 0.0) + std::log1p(std::exp(-std::fabs(x))); }
double SoftsignOf(double x) { return x / (1 + std::fabs(x)); }
double MishOf(double x) { return x * std::tanh(SoftplusOf(x)); }
double HardSwishOf(double x) { return x * MinOrNan(MaxOrNan(x / 6 + 0.5, 0.0), 1.0); }
double NanFlagOf(double x) { return std::isnan(x) ? 1 : 0; }

void RunAbs(const Operation& op, Workspace) {
  MapExactly(op, [](auto x) { return WrappingAbs(x); });
}

void RunNeg(const Operation& op, Workspace) {
  MapExactly(op, [](auto x) { return WrappingNeg(x); });
}

void RunRelu(const Operation& op, Workspace) {
  MapExactly(op, []<typename Wide>(Wide x) { return MaxOrNan(x, Wide{0}); });
}

void RunSign(const Operation& op, Workspace) {
  MapReals(op, [](double x) { return x > 0 ? 1 : (x < 0 ? -1 : x); });
}

void RunNot(const Operation& op, Workspace) {
  MapElements<int64_t>(op, [](int64_t x) { return x ^ 1; });
}

void RunBitwiseNot(const Operation& op, Workspace) {
  MapElements<uint64_t>(op, [](uint64_t x) { return ~x; });
}

void RunIsInf(const Operation& op, Workspace) {
  const bool negative = op.attrs->Flag("detect_negative", true);
  const bool positive = op.attrs->Flag("detect_positive", true);
  MapReals(op, [&](double x) { return std::isinf(x) && (x < 0 ? negative : positive) ? 1 : 0; });
}

void RunCelu(const Operation& op, Workspace) {
  const double alpha = op.attrs->Float("alpha", 1);
  MapReals(op, [&](double x) { return x > 0 ? x : alpha * std::expm1(x / alpha); });
}

void RunElu(const Operation& op, Workspace) {
  const double alpha = op.attrs->Float("alpha", 1);
  MapReals(op, [&](double x) { return x < 0 ? alpha * std::expm1(x) : x; });
}

void RunSelu(const Operation& op, Workspace) {
  const double alpha = op.attrs->Float("alpha", 1.67326319217681884765625F);
  const double gamma = op.attrs->Float("gamma", 1.05070102214813232421875F);
  MapReals(op, [&](double x) { return gamma * (x > 0 ? x : alpha * std::expm1(x)); });
}

void RunLeakyRelu(const Operation& op, Workspace) {
  MapActivation(op, {ActivationKind::kLeakyRelu, op.attrs->Float("alpha", 0.01F)});
}

void RunHardSigmoid(const Operation& op, Workspace) {
  MapActivation(op, {ActivationKind::kHardSigmoid, op.attrs->Float("alpha", 0.2F),
                     op.attrs->Float("beta", 0.5F)});
}

void RunThresholdedRelu(const Operation& op, Workspace) {
  const double alpha = op.attrs->Float("alpha", 1);
  MapReals(op, [&](double x) { return x > alpha ? x : 0; });
}

void RunSwish(const Operation& op, Workspace) {
  const double alpha = op.attrs->Float("alpha", 1);
  MapReals(op, [&](double x) { return x * SigmoidOf(alpha * x); });
}

void RunShrink(const Operation& op, Workspace) {
  const double bias = op.attrs->Float("bias", 0);
  const double limit = op.attrs->Float("lambd", 0.5F);
  MapReals(op, [&](double x) { return x < -limit ? x + bias : (x > limit ? x - bias : 0); });
}

Activation ReadGelu(const Operation& op) {
  const bool exact = ReadChoice(op, "approximate", {"none", "tanh"}) == 0;
  return {exact ? ActivationKind::kGelu : ActivationKind::kGeluTanh};
}

void InferGelu(const Operation& op) {
  ReadGelu(op);
  InferUnary<kFloatTypes>(op);
}

void RunGelu(const Operation& op, Workspace) { MapActivation(op, ReadGelu(op)); }

constexpr OpDef UnaryDef(std::string_view name, int since_opset, UnaryKernel run,
                         void (*infer)(const Operation&) = InferUnary<kFloatTypes>,
                         std::string_view attributes = "") {
  return {.name = name,
          .since_opset = since_opset,
          .attributes = attributes,
          .infer = infer,
          .run = run,
          .flops = OneFlopPerOutput,
          .pointwise = true};
}

constexpr OpDef ActivationDef(std::string_view name, int since_opset, UnaryKernel run,
                              std::string_view attributes) {
  return UnaryDef(name, since_opset, run, InferUnaryWithCoefficients<kFloatTypes>, attributes);
}

constexpr OpDef kUnaryOps[] = {
    UnaryDef("Abs", 1, RunAbs, InferUnary<kNumberTypes>),
    UnaryDef("Acos", 7, RunRealFunction<std::acos>),
    UnaryDef("Acosh", 9, RunRealFunction<std::acosh>),
    UnaryDef("Asin", 7, RunRealFunction<std::asin>),
    UnaryDef("Asinh", 9, RunRealFunction<std::asinh>),
    UnaryDef("Atan", 7, RunRealFunction<std::atan>),
    UnaryDef("Atanh", 9, RunRealFunction<std::atanh>),
    UnaryDef("BitwiseNot", 18, RunBitwiseNot, InferUnary<kIntegerTypes>),
    UnaryDef("Ceil", 1, RunRealFunction<std::ceil>),
    UnaryDef("Cos", 7, RunRealFunction<std::cos>),
    UnaryDef("Cosh", 9, RunRealFunction<std::cosh>),
    UnaryDef("Erf", 9, RunRealFunction<std::erf>, InferUnary<kNumberTypes>),
    UnaryDef("Exp", 1, RunRealFunction<std::exp>),
    UnaryDef("Floor", 1, RunRealFunction<std::floor>),
    UnaryDef("Gelu", 20, RunGelu, InferGelu, "approximate"),
    UnaryDef("HardSwish", 14, RunRealFunction<HardSwishOf>),
    UnaryDef("IsInf", 10, RunIsInf, InferFloatPredicate, "detect_negative detect_positive"),
    UnaryDef("IsNaN", 9, RunRealFunction<NanFlagOf>, InferFloatPredicate),
    UnaryDef("Log", 1, RunRealFunction<std::log>),
    UnaryDef("Mish", 18, RunRealFunction<MishOf>),
    UnaryDef("Neg", 1, RunNeg, InferUnary<kNumberTypes>),
    UnaryDef("Not", 1, RunNot, InferUnary<kBoolType>),
    UnaryDef("Reciprocal", 1, RunRealFunction<ReciprocalOf>),
    UnaryDef("Relu", 1, RunRelu, InferUnary<kNumberTypes>),
    UnaryDef("Round", 11, RunRealFunction<std::nearbyint>),
    UnaryDef("Shrink", 9, RunShrink, InferUnaryWithCoefficients<kNumberTypes>, "bias lambd"),
    UnaryDef("Sigmoid", 1, RunRealFunction<SigmoidOf>),
    UnaryDef("Sign", 9, RunSign, InferUnary<kNumberTypes>),
    UnaryDef("Sin", 7, RunRealFunction<std::sin>),
    UnaryDef("Sinh", 9, RunRealFunction<std::sinh>),
    UnaryDef("Softplus", 1, RunRealFunction<SoftplusOf>),
    UnaryDef("Softsign", 1, RunRealFunction<SoftsignOf>),
    UnaryDef("Sqrt", 1, RunRealFunction<std::sqrt>),
    UnaryDef("Tan", 7, RunRealFunction<std::tan>),
    UnaryDef("Tanh", 1, RunRealFunction<std::tanh>),
    ActivationDef("Celu", 12, RunCelu, "alpha"),
    ActivationDef("Elu", 1, RunElu, "alpha"),
    ActivationDef("HardSigmoid", 1, RunHardSigmoid, "alpha beta"),
    ActivationDef("LeakyRelu", 1, RunLeakyRelu, "alpha"),
    ActivationDef("Selu", 1, RunSelu, "alpha gamma"),
    ActivationDef("Swish", 24, RunSwish, "alpha"),
    // It was an experimental operator before opset 10, and exporters used it.
    ActivationDef("ThresholdedRelu", 1, RunThresholdedRelu, "alpha"),
};

}  // namespace

Family<OpDef> UnaryOps() { return kFamilyOf<kUnaryOps>; }

}  // namespace lamina
