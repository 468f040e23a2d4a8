// Functions of each element, with NumPy's broadcasting.

#include <algorithm>
#include <cmath>
#include <numbers>

#include "import/tflite/builtins/translation.h"

namespace lamina::tflite {
namespace {

void Pointwise(Translation& t) {
  std::vector<Value*> inputs;
  inputs.reserve(t.input_count());
  for (int input = 0; input < t.input_count(); ++input) inputs.push_back(t.Real(input));
  t.SetReal(t.Add(t.builtin().op, inputs));
}

// Minimum and maximum, which mean And and Or for truth values.
void Extremum(Translation& t) {
  if (t.Stored(0)->dtype != DType::kBool) return Pointwise(t);
  t.Set(t.Add(t.builtin().op == "Min" ? "And" : "Or", {t.Stored(0), t.Stored(1)}));
}

void LogicalOrBitwiseAnd(Translation& t) {
  const bool is_logical = t.Stored(0)->dtype == DType::kBool;
  t.Set(t.Add(is_logical ? "And" : "BitwiseAnd", {t.Stored(0), t.Stored(1)}));
}

template <int Low, int High>
void ClipBetween(Translation& t) {
  Value* x = t.Real(0);
  t.SetReal(t.Add("Clip", {x, t.Like(x->dtype, Low), t.Like(x->dtype, High)}));
}

void LeakyRelu(Translation& t) {
  t.SetReal(t.Add("LeakyRelu", {t.Real(0)}, {{"alpha", t.options().Float("alpha")}}));
}

void Gelu(Translation& t) {
  const std::string form = t.options().Flag("approximate") ? "tanh" : "none";
  t.SetReal(t.Add("Gelu", {t.Real(0)}, {{"approximate", form}}));
}

void InverseRoot(Translation& t) {
  t.SetReal(t.Add("Reciprocal", {t.Main(t.Add("Sqrt", {t.Real(0)}))}));
}

void Square(Translation& t) {
  Value* x = t.input_count() == 1 ? t.Real(0) : t.Add("Sub", {t.Real(0), t.Real(1)});
  t.SetReal(t.Add("Mul", {x, x}));
}

void SumOfAll(Translation& t) {
  Value* sum = t.Real(0);
  for (int input = 1; input < t.input_count(); ++input) sum = t.Add("Add", {sum, t.Real(input)});
  t.SetReal(sum);
}

void NotEqual(Translation& t) { t.Set(t.Add("Not", {t.Add("Equal", {t.Real(0), t.Real(1)})})); }

Value* FlooredQuotient(Translation& t, Value* a, Value* b) {
  if (IsFloat(a->dtype)) return t.Add("Floor", {t.Add("Div", {a, b})});
  return t.Add("Div", {t.Add("Sub", {a, t.Add("Mod", {a, b})}), b});
}

void FloorDiv(Translation& t) { t.SetReal(FlooredQuotient(t, t.Real(0), t.Real(1))); }

// The result has the divisor's sign.
void FloorMod(Translation& t) {
  Value* a = t.Real(0);
  Value* b = t.Real(1);
  if (!IsFloat(a->dtype)) return t.Set(t.Add("Mod", {a, b}));
  Value* rest = t.Main(t.Add("Mod", {a, b}, {{"fmod", int64_t{1}}}));
  Value* signs = t.Add("Mul", {t.Add("Sign", {rest}), t.Add("Sign", {b})});
  Value* differ = t.Add("Less", {signs, t.Like(a->dtype, 0)});
  t.SetReal(t.Add("Where", {differ, t.Add("Add", {rest, b}), rest}));
}

// A zero's sign counts, and shows in its reciprocal.
void AngleOfPoint(Translation& t) {
  Value* y = t.Real(0);
  Value* x = t.Real(1);
  const auto number = [&](double value) { return t.Like(x->dtype, value); };
  const auto is_negative = [&](Value* value) {
    return t.Add("Less", {t.Add("Add", {value, t.Add("Reciprocal", {value})}), number(0)});
  };
  Value* slope = t.Add("Where", {t.Add("Equal", {y, number(0)}), y, t.Add("Div", {y, x})});
  Value* angle = t.Main(t.Add("Atan", {slope}));
  Value* turn =
      t.Add("Where", {is_negative(y), number(-std::numbers::pi), number(std::numbers::pi)});
  t.Set(t.Add("Where", {is_negative(x), t.Add("Add", {angle, turn}), angle}));
}

// Signed integers are shifted by powers of two in 64 bits, where a right shift keeps the sign.
void Shift(Translation& t) {
  const bool is_left = t.builtin().op == "Mul";
  const DType dtype = t.Stored(0)->dtype;
  const int64_t bits = 8 * ElementSize(dtype);
  Value* amount = t.Add("Clip", {t.Int64s(1), t.Int(0), t.Int(is_left ? bits : bits - 1)});
  Value* power = t.Add("BitShift", {t.Like(DType::kUint64, 1), t.Cast(amount, DType::kUint64)},
                       {{"direction", std::string("LEFT")}});
  power = t.Cast(power, DType::kInt64);
  t.Set(
      t.Cast(is_left ? t.Add("Mul", {t.Int64s(0), power}) : FlooredQuotient(t, t.Int64s(0), power),
             dtype));
}

void Select(Translation& t) {
  Value* condition = t.Stored(0);
  // In the first form, a vector chooses among rows.
  if (t.builtin().name == "SELECT" && t.RankOf(condition) == 1) {
    condition = t.Unsqueeze(condition, CountingNumbers(1, t.RankOf(t.Stored(1))));
  }
  t.Set(t.Add("Where", {condition, t.Stored(1), t.Stored(2)}));
}

void CastElements(Translation& t) {
  const bool from_complex = t.EncodingOf(0).is_complex;
  if (from_complex && t.OutputEncoding().is_complex) return t.Set(t.Stored(0));
  Value* y = t.Cast(from_complex ? t.Pick(t.Stored(0), 0, -1) : t.Stored(0), t.OutputType());
  if (t.OutputEncoding().is_complex) {
    y = t.Add("Pad", {t.Unsqueeze(y, {-1}), t.Ints({0, 1}), nullptr, t.Ints({-1})});
  }
  t.Set(y);
}

DType UnsignedOfSize(int64_t bytes) {
  if (bytes <= 2) return bytes == 1 ? DType::kUint8 : DType::kUint16;
  return bytes == 4 ? DType::kUint32 : DType::kUint64;
}

// Between sizes, the narrower type has a further last axis, lowest bytes first.
void Bitcast(Translation& t) {
  const auto reinterpret = [&](Value* x, DType dtype) {
    if (x->dtype == dtype) return x;
    return t.Add("BitCast", {x}, {{"to", static_cast<int64_t>(dtype)}});
  };
  const int64_t from = ElementSize(t.Stored(0)->dtype);
  const int64_t to = ElementSize(t.OutputType());
  Value* bits = t.Stored(0);
  if (from != to) {
    Numbers shifts;
    for (int64_t at = 0; at < std::max(from, to); at += std::min(from, to))
      shifts.push_back(8 * at);
    bits = t.Cast(reinterpret(bits, UnsignedOfSize(from)), DType::kUint64);
    bits =
        t.Add("BitShift",
              {from > to ? t.Unsqueeze(bits, {-1}) : bits, t.Cast(t.Ints(shifts), DType::kUint64)},
              {{"direction", std::string(from > to ? "RIGHT" : "LEFT")}});
    if (from < to) bits = t.Reduce("ReduceSum", bits, {-1}, false);
    bits = t.Cast(bits, UnsignedOfSize(to));
  }
  t.Set(reinterpret(bits, t.OutputType()));
}

void Dequantize(Translation& t) { t.Set(t.Cast(t.Real(0), DType::kFloat32)); }

void Requantize(Translation& t) { t.Set(t.Encode(t.Real(0))); }

// The range is moved so that zero is exactly a step, and ties round up.
void FakeQuantize(Translation& t) {
  const int64_t bits = t.options().Int("bits");
  if (bits < 1 || bits > 24) ThrowInvalid("it has {} bits", bits);
  const auto steps = static_cast<float>((1 << bits) - (t.options().Flag("narrow_range") ? 2 : 1));
  const float scale = (t.options().Float("max") - t.options().Float("min")) / steps;
  const float zero = std::round(std::min(std::max(-t.options().Float("min") / scale, 0.0F), steps));
  const auto number = [&](float value) { return t.Like(DType::kFloat32, value); };
  Value* low = number(-zero * scale);
  Value* x = t.Add("Clip", {t.Real(0), low, number((steps - zero) * scale)});
  Value* position = t.Add("Mul", {t.Add("Sub", {x, low}), number(1 / scale)});
  Value* step = t.Add("Floor", {t.Add("Add", {position, number(0.5F)})});
  t.Set(t.Add("Add", {t.Add("Mul", {step, number(scale)}), low}));
}

void Bucketize(Translation& t) {
  const std::span<const float> given = t.options().Floats("boundaries");
  Value* bounds = t.Floats({given.begin(), given.end()}, {std::ssize(given)});
  Value* x = t.Unsqueeze(t.Cast(t.Stored(0), DType::kFloat64), {-1});
  Value* passed = t.Add("Not", {t.Add("Less", {x, t.Cast(bounds, DType::kFloat64)})});
  t.Set(t.Reduce("ReduceSum", t.Cast(passed, DType::kInt32), {-1}, false));
}

// LiteRT's quantisation debugger gives each layer's error with this.
void NumericVerify(Translation& t) {
  t.Set(t.Add("Sub", {t.Cast(t.Real(0), DType::kFloat32), t.Real(1)}));
}

constexpr OptionLayout kAddOptions = {11, {{kActivation}}};
constexpr OptionLayout kMulOptions = {21, {{kActivation}}};
constexpr OptionLayout kSubOptions = {28, {{kActivation}}};
constexpr OptionLayout kDivOptions = {29, {{kActivation}}};
constexpr OptionLayout kLeakyReluOptions = {75, {{{"alpha", Option::kFloat}}}};
constexpr OptionLayout kGeluOptions = {116, {{{"approximate", Option::kByte}}}};
constexpr OptionLayout kBucketizeOptions = {115, {{{"boundaries", Option::kFloats}}}};
constexpr OptionLayout kFakeQuantOptions = {58,
                                            {{{"min", Option::kFloat},
                                              {"max", Option::kFloat},
                                              {"bits"},
                                              {"narrow_range", Option::kByte}}}};
constexpr OptionLayout kVerifyOptions = {0, {}, OptionLayout::kFlexMap};

constexpr Builtin Unary(std::string_view name, std::string_view op) {
  return {name, Pointwise, {1, 1}, nullptr, op};
}
constexpr Builtin Binary(std::string_view name, std::string_view op,
                         const OptionLayout* options = nullptr) {
  return {name, Pointwise, {2, 2}, options, op};
}

constexpr Builtin kElementwiseBuiltins[] = {
    Unary("ABS", "Abs"),
    Unary("CEIL", "Ceil"),
    Unary("COS", "Cos"),
    Unary("ELU", "Elu"),
    Unary("EXP", "Exp"),
    Unary("FLOOR", "Floor"),
    Unary("HARD_SWISH", "HardSwish"),
    Unary("LOG", "Log"),
    Unary("LOGICAL_NOT", "Not"),
    Unary("LOGISTIC", "Sigmoid"),
    Unary("NEG", "Neg"),
    Unary("RELU", "Relu"),
    Unary("ROUND", "Round"),
    Unary("SIGN", "Sign"),
    Unary("SIN", "Sin"),
    Unary("SQRT", "Sqrt"),
    Unary("TANH", "Tanh"),
    Binary("ADD", "Add", &kAddOptions),
    Binary("SUB", "Sub", &kSubOptions),
    Binary("MUL", "Mul", &kMulOptions),
    Binary("DIV", "Div", &kDivOptions),
    Binary("POW", "Pow"),
    Binary("PRELU", "PRelu"),
    Binary("EQUAL", "Equal"),
    Binary("LESS", "Less"),
    Binary("LESS_EQUAL", "LessOrEqual"),
    Binary("GREATER", "Greater"),
    Binary("GREATER_EQUAL", "GreaterOrEqual"),
    Binary("LOGICAL_AND", "And"),
    Binary("LOGICAL_OR", "Or"),
    Binary("BITWISE_XOR", "BitwiseXor"),
    Binary("STABLEHLO_ADD", "Add"),
    Binary("STABLEHLO_MULTIPLY", "Mul"),
    {"MAXIMUM", Extremum, {2, 2}, nullptr, "Max"},
    {"MINIMUM", Extremum, {2, 2}, nullptr, "Min"},
    {"STABLEHLO_MAXIMUM", Extremum, {2, 2}, nullptr, "Max"},
    {"STABLEHLO_MINIMUM", Extremum, {2, 2}, nullptr, "Min"},
    {"STABLEHLO_AND", LogicalOrBitwiseAnd, {2, 2}},
    {"RELU6", ClipBetween<0, 6>},
    {"RELU_N1_TO_1", ClipBetween<-1, 1>},
    {"RELU_0_TO_1", ClipBetween<0, 1>},
    {"LEAKY_RELU", LeakyRelu, {1, 1}, &kLeakyReluOptions},
    {"GELU", Gelu, {1, 1}, &kGeluOptions},
    {"RSQRT", InverseRoot},
    {"SQUARE", Square},
    {"SQUARED_DIFFERENCE", Square, {2, 2}},
    {"ADD_N", SumOfAll, kOneOrMore},
    {"NOT_EQUAL", NotEqual, {2, 2}},
    {"FLOOR_DIV", FloorDiv, {2, 2}},
    {"FLOOR_MOD", FloorMod, {2, 2}},
    {"ATAN2", AngleOfPoint, {2, 2}},
    {"RIGHT_SHIFT", Shift, {2, 2}, nullptr, "Div"},
    {"STABLEHLO_SHIFT_LEFT", Shift, {2, 2}, nullptr, "Mul"},
    {"SELECT", Select, {3, 3}},
    {"SELECT_V2", Select, {3, 3}},
    {"CAST", CastElements, {1, 1}, nullptr, kTakesComplex},
    {"BITCAST", Bitcast},
    {"DEQUANTIZE", Dequantize},
    {"QUANTIZE", Requantize},
    {"FAKE_QUANT", FakeQuantize, {1, 1}, &kFakeQuantOptions},
    {"BUCKETIZE", Bucketize, {1, 1}, &kBucketizeOptions},
    {"NumericVerify", NumericVerify, {2, 2}, &kVerifyOptions},
};

}  // namespace

std::span<const Builtin> ElementwiseBuiltins() { return kElementwiseBuiltins; }

}  // namespace lamina::tflite
