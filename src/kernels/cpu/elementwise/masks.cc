// The operators that make and use masks: comparisons, logic and Where. They work on chunks of a
// fixed length, which the compiler vectorises for every type.

#include <cstring>
#include <functional>

#include "kernels/cpu/elementwise/kernels.h"
#include "kernels/cpu/shares.h"

namespace lamina::cpu {
namespace {

constexpr int kMaskChunk = 16;

// One input's part of a row, which is either contiguous or a single repeated value.
template <typename Element>
class MaskOperand {
 public:
  MaskOperand(const Operation& op, const LoopNest& nest, const LoopNest::Block& block, int input,
              int64_t row)
      : step_(nest.strides(input).column),
        values_(op.input(input).as<Element>() + block.offsets[input] +
                row * nest.strides(input).row) {
    if (step_ != 0) return;
    std::fill_n(repeated_, kMaskChunk, *values_);
    values_ = repeated_;
  }
  MaskOperand(const MaskOperand&) = delete;
  MaskOperand& operator=(const MaskOperand&) = delete;

  // Good for up to a chunk.
  const Element* From(int64_t column) const { return values_ + column * step_; }

 private:
  int64_t step_;
  const Element* values_;
  Element repeated_[kMaskChunk];
};

// Sets a row of the output from the same row of each operand.
template <typename Result, typename Function, typename... Operands>
void MapMaskRow(Result* out, int64_t columns, const Function& function,
                const Operands&... operands) {
  int64_t column = 0;
  for (; column + kMaskChunk <= columns; column += kMaskChunk) {
    Result chunk[kMaskChunk];
    for (int index = 0; index < kMaskChunk; ++index)
      chunk[index] = function(operands.From(column)[index]...);
    std::memcpy(out + column, chunk, sizeof(chunk));
  }
  for (; column < columns; ++column) out[column] = function(*operands.From(column)...);
}

template <typename Result>
Result* MaskOutputRow(const Operation& op, const LoopNest::Block& block, int64_t row) {
  return op.output(0).as<Result>() + block.offsets[op.input_count()] + row * block.columns;
}

using MaskFunction = void(const Operation& op, const LoopNest& nest, const LoopNest::Block& block);

template <typename Bits>
void SelectInBlock(const Operation& op, const LoopNest& nest, const LoopNest::Block& block) {
  const auto select = [](uint8_t condition, Bits yes, Bits no) -> Bits {
    return no ^ ((yes ^ no) & -static_cast<Bits>(condition != 0));
  };
  for (int64_t row = 0; row < block.rows; ++row) {
    MapMaskRow(MaskOutputRow<Bits>(op, block, row), block.columns, select,
               MaskOperand<uint8_t>(op, nest, block, 0, row),
               MaskOperand<Bits>(op, nest, block, 1, row),
               MaskOperand<Bits>(op, nest, block, 2, row));
  }
}

// An operator with one input tests that input against itself.
template <typename Element, typename Test>
void TestInBlock(const Operation& op, const LoopNest& nest, const LoopNest::Block& block) {
  for (int64_t row = 0; row < block.rows; ++row) {
    MapMaskRow(MaskOutputRow<uint8_t>(op, block, row), block.columns, Test(),
               MaskOperand<Element>(op, nest, block, 0, row),
               MaskOperand<Element>(op, nest, block, op.input_count() - 1, row));
  }
}

// A bool that comes from a file may be any byte.
template <typename Logic, bool kNegated = false>
struct OnTruths {
  uint8_t operator()(uint8_t a, uint8_t b) const {
    return Logic()(int{a != 0}, int{b != 0}) ^ int { kNegated };
  }
};

template <typename Element>
MaskFunction* FindComparison(std::string_view name) {
  if (name == "Equal") return TestInBlock<Element, std::equal_to<>>;
  if (name == "Less") return TestInBlock<Element, std::less<>>;
  if (name == "LessOrEqual") return TestInBlock<Element, std::less_equal<>>;
  if (name == "Greater") return TestInBlock<Element, std::greater<>>;
  if (name == "GreaterOrEqual") return TestInBlock<Element, std::greater_equal<>>;
  return nullptr;
}

MaskFunction* FindLogic(std::string_view name) {
  if (name == "And") return TestInBlock<uint8_t, OnTruths<std::bit_and<>>>;
  if (name == "Or") return TestInBlock<uint8_t, OnTruths<std::bit_or<>>>;
  if (name == "Not") return TestInBlock<uint8_t, OnTruths<std::bit_or<>, true>>;
  return nullptr;
}

MaskFunction* FindMaskFunction(const Operation& op) {
  const std::string_view name = op.def->name;
  if (name == "Where") {
    const int64_t size = ElementSize(op.output(0).dtype);
    if (size <= 2) return size == 1 ? SelectInBlock<uint8_t> : SelectInBlock<uint16_t>;
    return size == 4 ? SelectInBlock<uint32_t> : SelectInBlock<uint64_t>;
  }
  switch (op.input(0).dtype) {
    case DType::kFloat32:
      return name == "IsNaN" ? TestInBlock<float, std::not_equal_to<>>
                             : FindComparison<float>(name);
    case DType::kInt64:
      return FindComparison<int64_t>(name);
    case DType::kBool:
      return FindLogic(name);
    default:
      return nullptr;
  }
}

class MaskKernel final : public Kernel {
 public:
  MaskKernel(const Operation& op, const PrepareOptions& /*options*/)
      : nest_(ElementwiseNest(op)), function_(FindMaskFunction(op)) {}

  void Run(const Operation& op, const RunContext& context) const override {
    const auto run_block = [&](const LoopNest::Block& block) { function_(op, nest_, block); };
    ForEachShare(
        context.pool, nest_.count(), 2 * kMinShareElements, kAlignment,
        [&](int64_t begin, int64_t end, int) { nest_.ForEachBlock(begin, end, run_block); });
  }

 private:
  LoopNest nest_;
  MaskFunction* function_;
};

}  // namespace

bool HasMaskKernel(const Operation& op) { return FindMaskFunction(op) != nullptr; }

std::unique_ptr<Kernel> PrepareMaskKernel(const Operation& op, const PrepareOptions& options) {
  return Prepare<MaskKernel>(op, options);
}

}  // namespace lamina::cpu
