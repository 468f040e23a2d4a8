// lamina.Elementwise. The chain runs on one small piece of the output at a time, so that its
// intermediate results never leave the first-level cache. An operand that is broadcast or pitched
// within a piece is first laid out flat, which leaves the steps just one form: whole arrays.

#include "kernels/cpu/elementwise/kernels.h"
#include "kernels/cpu/elementwise/steps.h"
#include "kernels/cpu/movement/float_copy.h"
#include "kernels/cpu/shares.h"
#include "ops/forms/rows.h"

namespace lamina::cpu {
namespace {

constexpr int kChainSlots = ElementwiseProgram::kMaxInputs + ElementwiseProgram::kMaxSteps;
constexpr int64_t kChainScratchFloats = 4096;  // Half of the smallest first-level cache.
constexpr int64_t kFloatsPerLine = kAlignment / sizeof(float);
// From this length on, it is cheaper to take rows one by one than to lay several out flat.
constexpr int64_t kLongChainRow = 192;

class ChainKernel final : public Kernel {
 public:
  ChainKernel(const Operation& op, const PrepareOptions& options)
      : program_(ElementwiseProgram::Read(*op.attrs, op.input_count())),
        nest_(ElementwiseNest(op)),
        apply_(SelectElementwiseRoutines(options.isa).apply),
        copy_(SelectFloatCopyRoutines(options.isa).copy),
        inputs_(op.input_count()),
        steps_(static_cast<int>(program_.steps().size())) {
    PlanPieces();
  }

  void Run(const Operation& op, const RunContext& context) const override {
    const RowRange items = ItemsOfRows(op, context.rows, nest_.count());
    ForEachShare(context.pool, items.size(), kMinShareElements / steps_, kFloatsPerLine,
                 [&](int64_t begin, int64_t end, int) {
                   RunShare(op, items.begin + begin, items.begin + end);
                 });
  }

 private:
  struct Piece {
    const float* source = nullptr;
    int64_t rows = 0;
    int64_t columns = 0;
  };

  struct Scratch {
    alignas(kAlignment) float values[kChainScratchFloats];
    Piece laid_out[ElementwiseProgram::kMaxInputs];  // What each input's buffer holds.
  };

  bool IsFlat(int operand) const {
    const MatrixStrides strides = nest_.strides(operand);
    return strides.column == 1 && (piece_rows_ == 1 || strides.row == nest_.columns());
  }

  void PlanPieces() {
    const bool several_rows = nest_.columns() < std::min(kLongChainRow, nest_.count());
    piece_rows_ = several_rows ? nest_.count() : 1;
    int buffers = 0;
    for (int slot = 0; slot < inputs_ + steps_; ++slot) {
      const bool is_output = slot == inputs_ + steps_ - 1;
      const bool direct = (slot < inputs_ && IsFlat(slot)) || (is_output && IsFlat(inputs_));
      buffer_of_[slot] = direct ? kNoBuffer : buffers++;
    }
    if (buffers == 0) {
      piece_floats_ = nest_.count();
      return;
    }
    // Larger pieces gain nothing, and make a broadcast operand dearer to lay out.
    constexpr int64_t kLargestPiece = 1024;
    piece_floats_ =
        std::min(kLargestPiece, kChainScratchFloats / buffers / kFloatsPerLine * kFloatsPerLine);
    if (several_rows) piece_rows_ = std::max<int64_t>(1, piece_floats_ / nest_.columns());
  }

  void RunShare(const Operation& op, int64_t begin, int64_t end) const {
    Scratch scratch;
    nest_.ForEachBlock(begin, end, [&](const LoopNest::Block& block) {
      for (int64_t row = 0; row < block.rows; row += piece_rows_) {
        for (int64_t column = 0; column < block.columns; column += piece_floats_) {
          RunPiece(op, block, row, column, scratch);
        }
      }
    });
  }

  void RunPiece(const Operation& op, const LoopNest::Block& block, int64_t row, int64_t column,
                Scratch& scratch) const {
    const int64_t rows = std::min(piece_rows_, block.rows - row);
    const int64_t columns = std::min(piece_floats_, block.columns - column);
    const auto address = [&](const TensorView& tensor, int operand) {
      const MatrixStrides strides = nest_.strides(operand);
      return tensor.as<float>() + block.offsets[operand] + row * strides.row +
             column * strides.column;
    };
    const auto buffer = [&](int slot) { return scratch.values + buffer_of_[slot] * piece_floats_; };

    float* slots[kChainSlots];
    for (int input = 0; input < inputs_; ++input) {
      slots[input] = address(op.input(input), input);
      if (buffer_of_[input] == kNoBuffer) continue;
      // A scalar or a bias is the same in every piece, and so is laid out only once.
      Piece& held = scratch.laid_out[input];
      const bool covers =
          held.columns == columns ? held.rows >= rows : rows == 1 && held.columns > columns;
      if (held.source != slots[input] || !covers) {
        held = {slots[input], rows, columns};
        copy_(held.source, nest_.strides(input), buffer(input), {columns, 1}, rows, columns);
      }
      slots[input] = buffer(input);
    }
    float* output = address(op.output(0), inputs_);
    int slot = inputs_;
    for (const ElementwiseStep& step : program_.steps()) {
      slots[slot] = buffer_of_[slot] == kNoBuffer ? output : buffer(slot);
      apply_(step, slots[step.a], slots[step.b], slots[slot], rows * columns);
      ++slot;
    }
    if (slots[slot - 1] != output) {
      copy_(slots[slot - 1], {columns, 1}, output, nest_.strides(inputs_), rows, columns);
    }
  }

  static constexpr int kNoBuffer = -1;

  ElementwiseProgram program_;
  LoopNest nest_;
  decltype(ElementwiseRoutines::apply) apply_;
  CopyFloatsFunction* copy_;
  int inputs_;
  int steps_;
  int64_t piece_rows_ = 1;
  int64_t piece_floats_ = 0;
  std::array<int, kChainSlots> buffer_of_{};
};

}  // namespace

LoopNest ElementwiseNest(const Operation& op) {
  const Shape& shape = op.output(0).shape;
  std::array<Shape, LoopNest::kMaxOperands> strides;
  for (int input = 0; input < op.input_count(); ++input) {
    strides[input] = StridesOf(op.input(input), shape);
  }
  strides[op.input_count()] = StridesOf(op.output(0));
  return {shape, std::span(strides).first(op.input_count() + 1)};
}

std::unique_ptr<Kernel> PrepareElementwiseChain(const Operation& op,
                                                const PrepareOptions& options) {
  return Prepare<ChainKernel>(op, options);
}

}  // namespace lamina::cpu
