// MatMulInteger whose second operand arrives at run time, on the engines of dot.h. A task packs a
// block of its columns, and multiplies all rows by it.
#include <array>
#include <cstring>

#include "kernels/cpu/matmul/partition.h"
#include "kernels/cpu/quantized/dot.h"
#include "kernels/cpu/quantized/variants.h"
#include "ops/forms/matrix_product.h"
#include "ops/forms/quantized.h"

namespace lamina::cpu {
namespace {

enum IntegersInput { kLeftBytes, kRightBytes, kLeftZeroPoint, kRightZeroPoint };

using PanelLine = uint8_t __attribute__((vector_size(kDotPanelColumns)));
using PanelPairs = uint16_t __attribute__((vector_size(kDotPanelColumns)));

// Turns four rows of a panel into one of its lines.
void InterleaveRows(const PanelLine (&rows)[4], int8_t* line) {
  for (int half = 0; half < 2; ++half) {
    const auto zip = [half](PanelLine a, PanelLine b) {
      return __builtin_bit_cast(
          PanelPairs, half == 0 ? __builtin_shufflevector(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20,
                                                          5, 21, 6, 22, 7, 23)
                                : __builtin_shufflevector(a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12,
                                                          28, 13, 29, 14, 30, 15, 31));
    };
    const PanelPairs upper = zip(rows[0], rows[1]);
    const PanelPairs lower = zip(rows[2], rows[3]);
    const PanelPairs quads[] = {__builtin_shufflevector(upper, lower, 0, 8, 1, 9, 2, 10, 3, 11),
                                __builtin_shufflevector(upper, lower, 4, 12, 5, 13, 6, 14, 7, 15)};
    std::memcpy(line + half * sizeof(quads), quads, sizeof(quads));
  }
}

struct IntegersPlan {
  explicit IntegersPlan(const Operation& op)
      : product(MatrixProduct::Of(op.input(kLeftBytes).shape, op.input(kRightBytes).shape)),
        lines(CeilDiv(product.depth, 4)),
        panel_bytes((1 + lines) * kDotLineBytes),
        row_bytes(RoundUp(lines * 4 * 2, kAlignment)) {}

  // A block's panels and one that sums each row, and then its rows, with room for words.
  int64_t rows_offset() const { return (kDotBlockColumns / kDotPanelColumns + 1) * panel_bytes; }
  int64_t worker_bytes() const { return rows_offset() + kDotBlockRows * row_bytes; }

  MatrixProduct product;
  int64_t lines;
  int64_t panel_bytes;
  int64_t row_bytes;
};

class IntegersKernel final : public Kernel {
 public:
  IntegersKernel(const Operation& op, const PrepareOptions& options)
      : routines_(SelectDotRoutines(options.isa)),
        engine_(ChooseDotEngine(options.isa)),
        plan_(op) {
    const bool wants_signs = engine_.format == DotFormat::kSignedBytes;
    left_shift_ = (wants_signs ? 0 : 128) - (op.input(kLeftBytes).dtype == DType::kInt8 ? 0 : 128);
    right_shift_ = op.input(kRightBytes).dtype == DType::kInt8 ? 0 : -128;
  }

  void Run(const Operation& op, const RunContext& context) const override {
    // The depth may not have been known when this kernel was chosen.
    if (!IsPlainIntegerProduct(op)) return op.def->run(op, Workspace(context.workspace));
    const MatrixProduct& product = plan_.product;
    const int64_t blocks = CeilDiv(product.columns, kDotBlockColumns);
    RunTasks(context.pool, UsefulThreads(product.flops() / 8, context.pool.threads()),
             product.batch.element_count() * blocks, [&](int64_t task, int worker) {
               auto* scratch = reinterpret_cast<int8_t*>(context.workspace.data());
               MultiplyColumns(op, task / blocks, task % blocks * kDotBlockColumns,
                               scratch + worker * plan_.worker_bytes());
             });
  }

 private:
  using ColumnTerms = std::array<uint32_t, kDotBlockColumns>;

  static uint32_t ZeroPoint(const Operation& op, int input, int shift) {
    return static_cast<uint32_t>((op.has_input(input) ? op.input(input).IntAt(0) : 0) + shift);
  }

  void PackColumns(const uint8_t* right, int64_t columns, int8_t* panels) const {
    const int64_t depth = plan_.product.depth;
    const int64_t pitch = plan_.product.columns;
    const auto flip = static_cast<uint8_t>(right_shift_);
    for (int64_t column = 0; column < columns; column += kDotPanelColumns) {
      const int64_t count = columns - column;
      int8_t* line = panels + column / kDotPanelColumns * plan_.panel_bytes + kDotLineBytes;
      const uint8_t* from = right + column;
      int64_t row = 0;
      for (; count >= kDotPanelColumns && row + 4 <= depth; row += 4, line += kDotLineBytes) {
        PanelLine rows[4];
#pragma GCC unroll 4
        for (int step = 0; step < 4; ++step) {
          std::memcpy(&rows[step], from + (row + step) * pitch, sizeof(PanelLine));
          rows[step] ^= flip;
        }
        InterleaveRows(rows, line);
      }
      for (; row < depth; row += 4, line += kDotLineBytes) {
        PanelLine rows[4] = {};
        for (int64_t step = 0; step < std::min<int64_t>(depth - row, 4); ++step) {
          std::memcpy(&rows[step], from + (row + step) * pitch,
                      std::min<int64_t>(count, kDotPanelColumns));
          rows[step] ^= flip;
        }
        InterleaveRows(rows, line);
      }
    }
  }

  // What the left zero point adds to each column, by multiplying a row of ones.
  ColumnTerms SumColumns(const DotBlock& block, uint8_t* row, uint32_t left, uint32_t right) const {
    if (engine_.format == DotFormat::kWords) {
      std::fill_n(reinterpret_cast<uint16_t*>(row), 4 * plan_.lines, 1);
    } else {
      std::fill_n(row, 4 * plan_.lines, 1);
    }
    engine_.multiply(block);
    ColumnTerms terms{};
    const auto depth = static_cast<uint32_t>(plan_.product.depth);
    for (int column = 0; column < block.columns; ++column) {
      terms[column] = left * (block.sums[column] - depth * right);
    }
    return terms;
  }

  void SumRows(DotBlock block, const int8_t* ones, uint32_t factor, uint32_t* terms) const {
    block.panels = ones;
    block.columns = 1;
    engine_.multiply(block);
    for (int row = 0; row < block.row_count; ++row)
      terms[row] = factor * block.sums[row * kDotBlockColumns];
  }

  void MultiplyColumns(const Operation& op, int64_t batch, int64_t column, int8_t* scratch) const {
    const MatrixProduct& product = plan_.product;
    const int64_t depth = product.depth;
    const uint8_t* left =
        op.input(kLeftBytes).as<uint8_t>() +
        BroadcastMatrix(product.a_batch, product.batch, batch) * product.rows * depth;
    const uint8_t* right =
        op.input(kRightBytes).as<uint8_t>() +
        BroadcastMatrix(product.b_batch, product.batch, batch) * depth * product.columns;
    auto* copies = reinterpret_cast<uint8_t*>(scratch + plan_.rows_offset());
    const uint8_t* rows[kDotBlockRows];
    for (int row = 0; row < kDotBlockRows; ++row) rows[row] = copies + row * plan_.row_bytes;
    alignas(kAlignment) int32_t sums[kDotBlockRows * kDotBlockColumns] = {};
    const int64_t segment = 0;
    DotBlock block{
        .rows = rows,
        .row_count = 1,
        .segments = {&segment, 1},
        .lines = plan_.lines,
        .panels = scratch,
        .panel_bytes = plan_.panel_bytes,
        .columns = static_cast<int>(std::min<int64_t>(product.columns - column, kDotBlockColumns)),
        .sums = sums};
    PackColumns(right + column, block.columns, scratch);
    const uint32_t right_zero = ZeroPoint(op, kRightZeroPoint, right_shift_);
    const ColumnTerms column_terms =
        SumColumns(block, copies, ZeroPoint(op, kLeftZeroPoint, left_shift_), right_zero);
    int8_t* ones = scratch + plan_.rows_offset() - plan_.panel_bytes;
    if (right_zero != 0) {
      std::fill_n(ones, plan_.panel_bytes, 0);
      for (int64_t step = 0; step < depth; ++step)
        ones[(1 + step / 4) * kDotLineBytes + step % 4] = 1;
    }
    for (int64_t first = 0; first < product.rows; first += kDotBlockRows) {
      block.row_count = static_cast<int>(std::min<int64_t>(product.rows - first, kDotBlockRows));
      for (int row = 0; row < block.row_count; ++row) {
        routines_.copy(left + (first + row) * depth, depth, static_cast<uint8_t>(left_shift_),
                       engine_.format == DotFormat::kWords, copies + row * plan_.row_bytes);
      }
      uint32_t row_terms[kDotBlockRows] = {};
      if (right_zero != 0) SumRows(block, ones, right_zero, row_terms);
      engine_.multiply(block);
      auto* results =
          op.output(0).as<int32_t>() + (batch * product.rows + first) * product.columns + column;
      for (int row = 0; row < block.row_count; ++row, results += product.columns) {
        ColumnTerms totals;
        for (int lane = 0; lane < kDotBlockColumns; ++lane) {
          totals[lane] = sums[row * kDotBlockColumns + lane] - column_terms[lane] - row_terms[row];
        }
        std::memcpy(results, totals.data(), block.columns * sizeof(int32_t));
      }
    }
  }

  const DotRoutines& routines_;
  const DotEngine& engine_;
  IntegersPlan plan_;
  // What changing the sign bit adds to each operand, so that it has the engine's type.
  int left_shift_ = 0;
  int right_shift_ = 0;
};

}  // namespace

Variant IntegerProductVariant() {
  return {.id = "int8.integers",
          .op = "MatMulInteger",
          .applies = IsPlainIntegerProduct,
          .estimate_ns =
              [](const Operation& op, Processor processor) {
                return 1.5 * ByteMultiplyAddNs(TypicalFlops(op) / 2, processor);
              },
          .workspace_bytes =
              [](const Operation& op, const KernelSetup& setup) {
                if (!IsPlainIntegerProduct(op)) return ReferenceWorkspaceBytes(op);
                return CheckedMul(IntegersPlan(op).worker_bytes(), setup.threads);
              },
          .prepare = Prepare<IntegersKernel>};
}

}  // namespace lamina::cpu
