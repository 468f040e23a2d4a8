// Any elementwise operator that has a TypedLoop. An operand that is broadcast within a piece of the
// output is first laid out flat, so that the loops need only one form.

#include <cmath>
#include <utility>

#include "kernels/cpu/movement/strided_copy.h"
#include "kernels/cpu/shares.h"
#include "kernels/cpu/typed/kernels.h"
#include "kernels/cpu/typed/loops.h"
#include "ops/numbers.h"

namespace lamina::cpu {
namespace {

constexpr int64_t kTypedPieceBytes = 4096;  // Four of these fit in the smallest first-level cache.
constexpr int64_t kLongTypedRowBytes =
    512;  // Longer rows are cheaper one by one than laid out flat.

struct TypedOperator {
  std::string_view name;
  TypedStep step;
  int operands;
};

constexpr TypedOperator kTypedOperators[] = {
    {"Abs", TypedStep::kAbs, 1},
    {"Acos", TypedStep::kAcos, 1},
    {"Add", TypedStep::kAdd, 2},
    {"And", TypedStep::kAnd, 2},
    {"Asin", TypedStep::kAsin, 1},
    {"Atan", TypedStep::kAtan, 1},
    {"BitShift", TypedStep::kShiftLeft, 2},
    {"BitwiseAnd", TypedStep::kAnd, 2},
    {"BitwiseNot", TypedStep::kNot, 1},
    {"BitwiseOr", TypedStep::kOr, 2},
    {"BitwiseXor", TypedStep::kXor, 2},
    {"Cast", TypedStep::kCast, 1},
    {"Clip", TypedStep::kClip, 3},
    {"DequantizeLinear", TypedStep::kDequantize, 3},
    {"Div", TypedStep::kDiv, 2},
    {"Equal", TypedStep::kEqual, 2},
    {"Exp", TypedStep::kExp, 1},
    {"Greater", TypedStep::kGreater, 2},
    {"GreaterOrEqual", TypedStep::kAtLeast, 2},
    {"IsInf", TypedStep::kIsInf, 1},
    {"IsNaN", TypedStep::kIsNan, 1},
    {"Less", TypedStep::kLess, 2},
    {"LessOrEqual", TypedStep::kAtMost, 2},
    {"Max", TypedStep::kMax, 2},
    {"Min", TypedStep::kMin, 2},
    {"Mod", TypedStep::kFmod, 2},
    {"Mul", TypedStep::kMul, 2},
    {"Neg", TypedStep::kNeg, 1},
    {"Not", TypedStep::kNot, 1},
    {"Or", TypedStep::kOr, 2},
    {"Pow", TypedStep::kPow, 2},
    {"QuantizeLinear", TypedStep::kQuantize, 3},
    {"Relu", TypedStep::kRelu, 1},
    {"Sigmoid", TypedStep::kSigmoid, 1},
    {"Sign", TypedStep::kSign, 1},
    {"Sqrt", TypedStep::kSqrt, 1},
    {"Sub", TypedStep::kSub, 2},
    {"Tanh", TypedStep::kTanh, 1},
    {"ThresholdedRelu", TypedStep::kThreshold, 2},
    {"Where", TypedStep::kSelect, 3},
    {"Xor", TypedStep::kXor, 2},
};

bool ConvertsCodes(TypedStep step) {
  return step == TypedStep::kQuantize || step == TypedStep::kDequantize;
}

// Whether the attributes and operands are those that the step's loop stands for.
bool IsPlainForm(const Operation& op, const TypedOperator& typed) {
  const Attributes& attrs = *op.attrs;
  if (ConvertsCodes(typed.step)) {
    return op.input(1).dtype == DType::kFloat32 && attrs.Int("block_size", 0) == 0 &&
           attrs.Int("precision", 0) == 0;
  }
  switch (typed.step) {
    case TypedStep::kClip:
      return attrs.entries().empty();
    case TypedStep::kIsInf:
      return attrs.Flag("detect_negative", true) && attrs.Flag("detect_positive", true);
    case TypedStep::kFmod:
      return attrs.Flag("fmod");
    case TypedStep::kPow:
      return op.input(1).dtype == op.input(0).dtype;
    case TypedStep::kThreshold:
      return true;
    default:
      return op.input_count() == typed.operands;
  }
}

std::optional<TypedOperator> ReadTypedOperator(const Operation& op) {
  for (TypedOperator typed : kTypedOperators) {
    if (typed.name != op.def->name || !IsPlainForm(op, typed)) continue;
    if (op.attrs->String("direction", "") == "RIGHT") typed.step = TypedStep::kShiftRight;
    return typed;
  }
  return std::nullopt;
}

TypedLoop* LoopFor(const Operation& op, TypedStep step, Target isa) {
  return SelectTypedRoutines(isa).find(step, op.input(0).dtype, op.output(0).dtype);
}

bool IsGiven(const Operation& op, int input) {
  return op.has_input(input) && (input == 0 || op.input(input).count() > 0);
}

LoopNest TypedNest(const Operation& op, const TypedOperator& typed) {
  const Shape& shape = op.output(0).shape;
  std::array<Shape, kMostTypedOperands + 1> strides;
  for (int input = 0; input < typed.operands; ++input) {
    strides[input] = FilledShape(shape.rank(), 0);
    if (!IsGiven(op, input) || op.input(input).count() == 1) continue;
    if (input > 0 && ConvertsCodes(typed.step)) {
      strides[input][NormalizeAxis(op.attrs->Int("axis", 1), shape.rank())] = 1;
    } else {
      strides[input] = StridesOf(op.input(input), shape);
    }
  }
  strides[typed.operands] = DenseStrides(shape);
  return {shape, std::span(strides).first(typed.operands + 1)};
}

class TypedElementwiseKernel final : public Kernel {
 public:
  TypedElementwiseKernel(const Operation& op, const PrepareOptions& options)
      : typed_(ReadTypedOperator(op).value()),
        loop_(LoopFor(op, typed_.step, options.isa)),
        nest_(TypedNest(op, typed_)),
        result_size_(ElementSize(op.output(0).dtype)) {
    int64_t widest = 1;
    for (int input = 0; input < typed_.operands; ++input) {
      const DType dtype = OperandType(op, input);
      operands_[input].copier.emplace(dtype, options.isa);
      StoreNumber({dtype, {}, operands_[input].stand_in}, 0, StandIn(op, input));
      widest = std::max(widest, ElementSize(dtype));
    }
    piece_ = kTypedPieceBytes / widest;
    long_row_ = kLongTypedRowBytes / widest;
  }

  void Run(const Operation& op, const RunContext& context) const override {
    if (DividesByZero(op)) ThrowInvalid("an integer is divided by zero");
    ForEachShare(context.pool, nest_.count(), 2 * kMinShareElements, kAlignment,
                 [&](int64_t begin, int64_t end, int) { RunShare(op, begin, end); });
  }

 private:
  struct Operand {
    std::optional<MatrixCopier> copier;
    alignas(8) std::byte stand_in[8] = {};  // For an input that is omitted.
  };

  struct Piece {
    int64_t row = 0;
    int64_t column = 0;
    int64_t rows = 0;
    int64_t columns = 0;
  };

  // One operand's part of the last piece that needed it laid out.
  struct FlatCopy {
    const std::byte* source = nullptr;
    int64_t rows = 0;
    int64_t columns = 0;
    alignas(kAlignment) std::byte bytes[kTypedPieceBytes];
  };
  using FlatCopies = std::array<FlatCopy, kMostTypedOperands>;

  DType OperandType(const Operation& op, int input) const {
    if (op.has_input(input)) return op.input(input).dtype;
    return typed_.step == TypedStep::kQuantize ? op.output(0).dtype : op.input(0).dtype;
  }

  double StandIn(const Operation& op, int input) const {
    if (typed_.step == TypedStep::kThreshold) return op.attrs->Float("alpha", 1);
    if (typed_.step == TypedStep::kClip) return input == 1 ? -HUGE_VAL : HUGE_VAL;
    return 0;
  }

  bool DividesByZero(const Operation& op) const {
    if (typed_.step != TypedStep::kDiv || IsFloat(op.input(1).dtype)) return false;
    const auto has_zero = [&]<typename T>(T zero) {
      const std::span<const T> divisors(op.input(1).as<T>(), op.input(1).count());
      return std::find(divisors.begin(), divisors.end(), zero) != divisors.end();
    };
    return result_size_ == 1 ? has_zero(uint8_t{0}) : has_zero(int32_t{0});
  }

  void RunShare(const Operation& op, int64_t begin, int64_t end) const {
    std::array<const std::byte*, kMostTypedOperands> data{};
    for (int input = 0; input < typed_.operands; ++input) {
      data[input] =
          IsGiven(op, input) ? op.input(input).as<std::byte>() : operands_[input].stand_in;
    }
    FlatCopies copies;
    nest_.ForEachBlock(begin, end, [&](const LoopNest::Block& block) {
      const int64_t rows = block.columns >= long_row_ ? 1 : piece_ / block.columns;
      for (int64_t row = 0; row < block.rows; row += rows) {
        for (int64_t column = 0; column < block.columns; column += piece_) {
          const Piece piece{row, column, std::min(rows, block.rows - row),
                            std::min(piece_, block.columns - column)};
          const void* operands[kMostTypedOperands] = {};
          for (int input = 0; input < typed_.operands; ++input) {
            operands[input] = Flat(input, data[input], block, piece, copies[input]);
          }
          const int64_t first = block.offsets[typed_.operands] + row * block.columns + column;
          loop_(operands, op.output(0).as<std::byte>() + first * result_size_,
                piece.rows * piece.columns);
        }
      }
    });
  }

  const void* Flat(int input, const std::byte* data, const LoopNest::Block& block,
                   const Piece& piece, FlatCopy& copy) const {
    const MatrixCopier& copier = *operands_[input].copier;
    const MatrixStrides strides = nest_.strides(input);
    const int64_t first =
        block.offsets[input] + piece.row * strides.row + piece.column * strides.column;
    const std::byte* source = data + first * copier.element_size();
    if (strides.column == 1 && (piece.rows == 1 || strides.row == piece.columns)) return source;
    if (copy.source != source || copy.rows != piece.rows || copy.columns != piece.columns) {
      copier.Copy(source, strides, copy.bytes, {piece.columns, 1}, piece.rows, piece.columns);
      copy.source = source;
      copy.rows = piece.rows;
      copy.columns = piece.columns;
    }
    return copy.bytes;
  }

  TypedOperator typed_;
  TypedLoop* loop_;
  LoopNest nest_;
  int64_t result_size_;
  std::array<Operand, kMostTypedOperands> operands_;
  int64_t piece_ = 0;
  int64_t long_row_ = 0;
};

}  // namespace

bool HasTypedElementwise(const Operation& op) {
  const std::optional<TypedOperator> typed = ReadTypedOperator(op);
  return typed && LoopFor(op, typed->step, Target::kGeneric) != nullptr;
}

std::unique_ptr<Kernel> PrepareTypedElementwise(const Operation& op,
                                                const PrepareOptions& options) {
  return Prepare<TypedElementwiseKernel>(op, options);
}

}  // namespace lamina::cpu
