#include <cmath>
#include <cstring>

#include "ops/families/families.h"
#include "ops/families/tensor/strings.h"
#include "ops/numbers.h"
#include "ops/operands.h"

namespace lamina {
namespace {

constexpr TypeSet kComparableTypes = kNumberTypes | TypeSet{DType::kBool, DType::kString};

Shape BroadcastOfInputs(const Operation& op) {
  Shape shape = op.input(0).shape;
  for (const TensorView& input : op.inputs.subspan(1)) shape = Broadcast(shape, input.shape);
  return shape;
}

template <const TypeSet& kAllowed>
void InferArithmetic(const Operation& op) {
  RequireType(op, 0, kAllowed);
  for (int index = 1; index < op.input_count(); ++index) RequireSameType(op, index);
  SetOutput(op, 0, op.input(0).dtype, BroadcastOfInputs(op));
}

template <const TypeSet& kAllowed>
void InferComparison(const Operation& op) {
  InferArithmetic<kAllowed>(op);
  op.output(0).dtype = DType::kBool;
}

template <typename Wide>
void CombineTensors(const TensorView& a, const TensorView& b, const TensorView& result,
                    void (*combine)(std::span<Wide> a, const Wide* b)) {
  const std::array strides = {BroadcastStrides(a.shape, result.shape),
                              BroadcastStrides(b.shape, result.shape)};
  NumberBlock<Wide> a_block;
  NumberBlock<Wide> b_block;
  ForEachBlock(result.shape, strides, [&](const StridedRun& run, int64_t done) {
    const std::span<Wide> values = LoadOperand(a, run, 0, a_block);
    combine(values, LoadOperand(b, run, 1, b_block).data());
    StoreNumbers(result, done, 1, values);
  });
}

// Folds the inputs into the output from left to right.
template <typename Wide>
void CombineInputs(const Operation& op, void (*combine)(std::span<Wide> a, const Wide* b)) {
  const TensorView& result = op.output(0);
  if (op.input_count() == 1) CopyElements(op.input(0), 0, result, 0, result.count());
  for (int index = 1; index < op.input_count(); ++index) {
    CombineTensors(index == 1 ? op.input(0) : result, op.input(index), result, combine);
  }
}

template <const auto& kFunction, typename Wide>
void CombineBlocks(std::span<Wide> a, const Wide* b) {
  for (Wide& value : a) value = static_cast<Wide>(kFunction(value, *b++));
}

template <const auto& kFunction>
void RunOnNumbers(const Operation& op, Workspace) {
  DispatchWide(op.input(0).dtype, [&]<typename Wide>(Wide) {
    CombineInputs<Wide>(op, CombineBlocks<kFunction, Wide>);
  });
}

template <const auto& kFunction>
void RunOnBits(const Operation& op, Workspace) {
  CombineInputs<uint64_t>(op, CombineBlocks<kFunction, uint64_t>);
}

// Whether `b` is -1, which overflows when it divides the most negative integer.
template <typename Wide>
bool CheckDivisor(Wide b) {
  if (b == 0) ThrowInvalid("an integer is divided by zero");
  return IsNegative(b) && b == static_cast<Wide>(-1);
}

template <typename Wide>
Wide TruncatedQuotient(Wide a, Wide b) {
  if (std::is_integral_v<Wide> && CheckDivisor(b)) return WrappingNeg(a);
  return a / b;
}

template <typename Wide>
Wide TruncatedRemainder(Wide a, Wide b) {
  if constexpr (std::is_integral_v<Wide>) {
    return CheckDivisor(b) ? 0 : a % b;
  } else {
    return std::fmod(a, b);
  }
}

template <typename Wide>
Wide FlooredRemainder(Wide a, Wide b) {
  const Wide remainder = TruncatedRemainder(a, b);
  return remainder != 0 && IsNegative(remainder) != IsNegative(b) ? remainder + b : remainder;
}

template <typename Wide>
Wide PowerOf(Wide base, Wide exponent) {
  if constexpr (std::is_integral_v<Wide>) {
    if (IsNegative(exponent) && WrappingAbs(base) != 1) return 0;
    Wide power = 1;
    for (auto bits = static_cast<uint64_t>(exponent); bits != 0; bits >>= 1) {
      if ((bits & 1) != 0) power = WrappingMul(power, base);
      base = WrappingMul(base, base);
    }
    return power;
  } else {
    return exponent == 2 ? base * base : std::pow(base, exponent);
  }
}

constexpr auto kPlus = [](auto a, auto b) { return WrappingAdd(a, b); };
constexpr auto kMinus = [](auto a, auto b) { return WrappingSub(a, b); };
constexpr auto kTimes = [](auto a, auto b) { return WrappingMul(a, b); };
constexpr auto kQuotient = [](auto a, auto b) { return TruncatedQuotient(a, b); };
constexpr auto kTruncatedRemainder = [](auto a, auto b) { return TruncatedRemainder(a, b); };
constexpr auto kFlooredRemainder = [](auto a, auto b) { return FlooredRemainder(a, b); };
constexpr auto kPower = [](auto a, auto b) { return PowerOf(a, b); };
constexpr auto kSmaller = [](auto a, auto b) { return MinOrNan(a, b); };
constexpr auto kLarger = [](auto a, auto b) { return MaxOrNan(a, b); };
constexpr auto kSloped = [](auto a, auto b) { return IsNegative(a) ? WrappingMul(a, b) : a; };
constexpr auto kIsEqual = [](auto a, auto b) { return a == b; };
constexpr auto kIsLess = [](auto a, auto b) { return a < b; };
constexpr auto kIsAtMost = [](auto a, auto b) { return a <= b; };
constexpr auto kIsGreater = [](auto a, auto b) { return a > b; };
constexpr auto kIsAtLeast = [](auto a, auto b) { return a >= b; };
constexpr auto kBitAnd = [](uint64_t a, uint64_t b) { return a & b; };
constexpr auto kBitOr = [](uint64_t a, uint64_t b) { return a | b; };
constexpr auto kBitXor = [](uint64_t a, uint64_t b) { return a ^ b; };
constexpr auto kShiftLeft = [](uint64_t a, uint64_t b) { return b < 64 ? a << b : 0; };
constexpr auto kShiftRight = [](uint64_t a, uint64_t b) { return b < 64 ? a >> b : 0; };

void InferMod(const Operation& op) {
  op.attrs->Flag("fmod");
  InferArithmetic<kNumberTypes>(op);
}

void RunMod(const Operation& op, Workspace workspace) {
  if (op.attrs->Flag("fmod")) return RunOnNumbers<kTruncatedRemainder>(op, workspace);
  RunOnNumbers<kFlooredRemainder>(op, workspace);
}

void InferPow(const Operation& op) {
  RequireType(op, 0, kNumberTypes);
  RequireType(op, 1, kNumberTypes);
  SetOutput(op, 0, op.input(0).dtype, BroadcastOfInputs(op));
}

void RunPow(const Operation& op, Workspace workspace) {
  if (IsFloat(op.input(1).dtype)) return CombineInputs<double>(op, CombineBlocks<kPower, double>);
  RunOnNumbers<kPower>(op, workspace);
}

bool ShiftsLeft(const Operation& op) {
  op.attrs->String("direction");  // It has no default.
  return ReadChoice(op, "direction", {"LEFT", "RIGHT"}) == 0;
}

void InferBitShift(const Operation& op) {
  ShiftsLeft(op);
  InferArithmetic<kUnsignedTypes>(op);
}

void RunBitShift(const Operation& op, Workspace workspace) {
  if (ShiftsLeft(op)) return RunOnBits<kShiftLeft>(op, workspace);
  RunOnBits<kShiftRight>(op, workspace);
}

void RunMean(const Operation& op, Workspace workspace) {
  RunOnNumbers<kPlus>(op, workspace);
  TransformNumbers<double>(op.output(0), op.output(0), [&](std::span<double> sums) {
    for (double& sum : sums) sum /= op.input_count();
  });
}

double VariadicFlops(const Operation& op) { return OneFlopPerOutput(op) * (op.input_count() - 1); }

void InferPRelu(const Operation& op) {
  RequireType(op, 0, kNumberTypes);
  RequireSameType(op, 1);
  RequireBroadcastsTo(op, 1, op.input(0).shape);
  InferLikeInput(op);
}

void InferClip(const Operation& op) {
  RequireType(op, 0, kNumberTypes);
  if (op.opset >= 11 && !op.attrs->entries().empty()) {
    ThrowInvalid("'min' and 'max' are inputs, not attributes, from opset 11");
  }
  if (op.opset < 11 && op.input_count() > 1) {
    ThrowInvalid("'min' and 'max' are attributes, not inputs, before opset 11");
  }
  for (const Attribute& attribute : op.attrs->entries()) op.attrs->Float(attribute.name);
  if (op.opset < 11) RequireType(op, 0, kFloatTypes);
  for (const int limit : {1, 2}) {
    RequireSameType(op, limit);
    if (ListLength(op, limit) > 0) RequireOneElement(op, limit);
  }
  InferLikeInput(op);
}

template <typename Wide>
std::optional<Wide> ReadClipLimit(const Operation& op, int input, std::string_view attribute) {
  if (op.attrs->Has(attribute)) return static_cast<Wide>(op.attrs->Float(attribute));
  if (ListLength(op, input) == 0) return std::nullopt;
  return LoadNumber<Wide>(op.input(input), 0);
}

void RunClip(const Operation& op, Workspace) {
  DispatchWide(op.input(0).dtype, [&]<typename Wide>(Wide) {
    const std::optional<Wide> low = ReadClipLimit<Wide>(op, 1, "min");
    const std::optional<Wide> high = ReadClipLimit<Wide>(op, 2, "max");
    TransformNumbers<Wide>(op.input(0), op.output(0), [&](std::span<Wide> values) {
      for (Wide& value : values) {
        if (low && value < *low) value = *low;
        if (high && value > *high) value = *high;
      }
    });
  });
}

void RunEqual(const Operation& op, Workspace workspace) {
  if (op.input(0).dtype == DType::kString) return CompareStrings(op);
  RunOnNumbers<kIsEqual>(op, workspace);
}

void InferWhere(const Operation& op) {
  RequireType(op, 0, kBoolType);
  RequireSameType(op, 2, 1);
  SetOutput(op, 0, op.input(1).dtype, BroadcastOfInputs(op));
}

template <int kSize>
void SelectRun(const Operation& op, const StridedRun run, std::byte* result) {
  const auto* condition = op.input(0).as<uint8_t>();
  const auto* if_true = op.input(1).as<std::byte>();
  const auto* if_false = op.input(2).as<std::byte>();
  for (int64_t index = 0; index < run.length; ++index) {
    const std::byte* chosen = condition[run.At(0, index)] != 0
                                  ? if_true + run.At(1, index) * kSize
                                  : if_false + run.At(2, index) * kSize;
    std::memmove(result + index * kSize, chosen, kSize);
  }
}

void RunWhere(const Operation& op, Workspace) {
  const Shape& shape = op.output(0).shape;
  const std::array strides = {BroadcastStrides(op.input(0).shape, shape),
                              BroadcastStrides(op.input(1).shape, shape),
                              BroadcastStrides(op.input(2).shape, shape)};
  const int64_t size = ElementSize(op.output(0).dtype);
  auto* result = op.output(0).as<std::byte>();
  ForEachRun(shape, strides, [&](const StridedRun& run) {
    if (size == 1) SelectRun<1>(op, run, result);
    if (size == 2) SelectRun<2>(op, run, result);
    if (size == 4) SelectRun<4>(op, run, result);
    if (size == 8) SelectRun<8>(op, run, result);
    if (size == sizeof(StringElement)) SelectRun<sizeof(StringElement)>(op, run, result);
    result += run.length * size;
  });
}

constexpr OpDef BinaryDef(std::string_view name, int since_opset, decltype(OpDef::run) run,
                          decltype(OpDef::infer) infer = InferArithmetic<kNumberTypes>,
                          std::string_view attributes = "") {
  return {.name = name,
          .since_opset = since_opset,
          .inputs = {2, 2},
          .attributes = attributes,
          .infer = infer,
          .run = run,
          .flops = OneFlopPerOutput,
          .pointwise = true};
}

constexpr OpDef VariadicDef(std::string_view name, decltype(OpDef::run) run,
                            decltype(OpDef::infer) infer = InferArithmetic<kNumberTypes>) {
  return {.name = name,
          .inputs = {1, Arity::kAny},
          .infer = infer,
          .run = run,
          .flops = VariadicFlops,
          .pointwise = true};
}

constexpr OpDef kBinaryOps[] = {
    BinaryDef("Add", 1, RunOnNumbers<kPlus>),
    BinaryDef("Sub", 1, RunOnNumbers<kMinus>),
    BinaryDef("Mul", 1, RunOnNumbers<kTimes>),
    BinaryDef("Div", 1, RunOnNumbers<kQuotient>),
    BinaryDef("Mod", 10, RunMod, InferMod, "fmod"),
    BinaryDef("Pow", 1, RunPow, InferPow),
    BinaryDef("PRelu", 1, RunOnNumbers<kSloped>, InferPRelu),
    BinaryDef("Equal", 1, RunEqual, InferComparison<kComparableTypes>),
    BinaryDef("Less", 1, RunOnNumbers<kIsLess>, InferComparison<kNumberTypes>),
    BinaryDef("LessOrEqual", 12, RunOnNumbers<kIsAtMost>, InferComparison<kNumberTypes>),
    BinaryDef("Greater", 1, RunOnNumbers<kIsGreater>, InferComparison<kNumberTypes>),
    BinaryDef("GreaterOrEqual", 12, RunOnNumbers<kIsAtLeast>, InferComparison<kNumberTypes>),
    BinaryDef("And", 1, RunOnBits<kBitAnd>, InferArithmetic<kBoolType>),
    BinaryDef("Or", 1, RunOnBits<kBitOr>, InferArithmetic<kBoolType>),
    BinaryDef("Xor", 1, RunOnBits<kBitXor>, InferArithmetic<kBoolType>),
    BinaryDef("BitwiseAnd", 18, RunOnBits<kBitAnd>, InferArithmetic<kIntegerTypes>),
    BinaryDef("BitwiseOr", 18, RunOnBits<kBitOr>, InferArithmetic<kIntegerTypes>),
    BinaryDef("BitwiseXor", 18, RunOnBits<kBitXor>, InferArithmetic<kIntegerTypes>),
    BinaryDef("BitShift", 11, RunBitShift, InferBitShift, "direction"),
    VariadicDef("Sum", RunOnNumbers<kPlus>),
    VariadicDef("Mean", RunMean, InferArithmetic<kFloatTypes>),
    VariadicDef("Min", RunOnNumbers<kSmaller>),
    VariadicDef("Max", RunOnNumbers<kLarger>),
    {.name = "Clip",
     .inputs = {1, 3},
     .attributes = "min max",
     .infer = InferClip,
     .run = RunClip,
     .flops = OneFlopPerOutput,
     .pointwise = true},
    {.name = "Where",
     .since_opset = 9,
     .inputs = {3, 3},
     .infer = InferWhere,
     .run = RunWhere,
     .pointwise = true},
};

}  // namespace

Family<OpDef> BinaryOps() { return kFamilyOf<kBinaryOps>; }

}  // namespace lamina
