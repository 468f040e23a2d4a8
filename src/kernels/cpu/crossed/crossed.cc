#include "kernels/cpu/crossed/crossed.h"

#include <array>
#include <bit>
#include <cfloat>
#include <cmath>

#include "base/function_ref.h"
#include "kernels/estimates.h"

namespace lamina::cpu {
namespace {

using PanelRow = std::array<float, kPanelColumns>;

struct Slice {
  int64_t index = 0;
  int64_t first_row = 0;
  int64_t rows = 0;
};

void ForEachSlice(const PackedLayout& layout, FunctionRef<void(const Slice&)> visit) {
  for (Slice slice; slice.first_row < layout.rows(); slice.first_row += slice.rows, ++slice.index) {
    slice.rows = layout.SliceRows(slice.first_row);
    visit(slice);
  }
}

int64_t CountSlices(const PackedLayout& layout) {
  if (layout.depth <= PackedLayout::kMaxSliceRows) {
    return CeilDiv(layout.rows(), layout.SliceRows(0));
  }
  return CheckedMul(layout.segments, CeilDiv(layout.depth, layout.SliceRows(0)));
}

// Zero stays zero. Both the result and its reciprocal are normal numbers.
float NearestPowerOfTwo(float size) {
  if (size == 0) return 0;
  const auto bits = std::bit_cast<uint32_t>(std::clamp(size, FLT_MIN, 0x1p100F));
  return std::bit_cast<float>((bits + (1U << 22)) & 0x7F800000);
}

float ReciprocalOrZero(float scale) { return scale != 0 ? 1 / scale : 0; }

// After a Relu every x0 x1 is positive, and their sum would swamp the result's digits. Negating
// both factors of one step in every second pair makes those terms cancel.
float SignOfRow(int64_t row) { return row % (2 * kCrossedPeriod) == kCrossedPeriod - 1 ? -1 : 1; }

// Finds the powers of two that leave each row and column of B with a mean size near 1.
class Balancer {
 public:
  Balancer(const PackedLayout& layout, float* packed)
      : layout_(layout),
        tables_(layout),
        packed_(packed),
        columns_(packed + tables_.column_scales, layout.padded_columns()),
        rows_(packed + tables_.row_scales, layout.rows()) {}

  void Run() {
    std::fill(packed_ + layout_.floats(), packed_ + tables_.floats, 0.0F);
    ForEachSlice(layout_, [this](const Slice& slice) { SumColumns(slice); });
    ToMeans(columns_, layout_.rows());
    faint_ = *std::max_element(columns_.begin(), columns_.end()) * kFaintColumn;
    ForEachSlice(layout_, [this](const Slice& slice) { SumRows(slice); });
    ToMeans(rows_, layout_.columns);
    ForEachSlice(layout_, [this](const Slice& slice) { Divide(slice); });
    packed_[tables_.least_support] = std::max(2 * most_tiny_, 2.0F);

    // A's entries are multiplied by the rows' scales, which must not make them overflow.
    const float largest = *std::max_element(rows_.begin(), rows_.end());
    for (int64_t row = 0; row < std::ssize(rows_); ++row) {
      if (rows_[row] != 0) rows_[row] = SignOfRow(row) * std::max(rows_[row] / largest, FLT_MIN);
    }
    for (float& scale : columns_) scale *= largest;
  }

 private:
  static constexpr float kTinyWeight = 0x1p-12F;
  // Training leaves dead channels with such weights, of any sizes. Their zeros do not count.
  static constexpr float kFaintColumn = 0x1p-20F;

  float* Panel(const Slice& slice, int64_t column) const {
    return packed_ + slice.first_row * layout_.padded_columns() + column * slice.rows;
  }

  PanelRow ColumnDivisors(int64_t column) const {
    PanelRow factors;
    for (int lane = 0; lane < kPanelColumns; ++lane) {
      factors[lane] = ReciprocalOrZero(columns_[column + lane]);
    }
    return factors;
  }

  static void ToMeans(std::span<float> sums, int64_t count) {
    for (float& sum : sums) {
      if (sum != 0) sum = NearestPowerOfTwo(std::max(sum / static_cast<float>(count), kLeastMean));
    }
  }

  void SumColumns(const Slice& slice) {
    for (int64_t column = 0; column < layout_.padded_columns(); column += kPanelColumns) {
      const float* weights = Panel(slice, column);
      PanelRow sums{};
      for (int64_t row = 0; row < slice.rows; ++row, weights += kPanelColumns) {
        for (int lane = 0; lane < kPanelColumns; ++lane) sums[lane] += std::abs(weights[lane]);
      }
      for (int lane = 0; lane < kPanelColumns; ++lane) columns_[column + lane] += sums[lane];
    }
  }

  void SumRows(const Slice& slice) {
    std::array<PanelRow, PackedLayout::kMaxSliceRows> sums{};
    for (int64_t column = 0; column < layout_.padded_columns(); column += kPanelColumns) {
      const float* weights = Panel(slice, column);
      const PanelRow factors = ColumnDivisors(column);
      for (int64_t row = 0; row < slice.rows; ++row, weights += kPanelColumns) {
        for (int lane = 0; lane < kPanelColumns; ++lane) {
          sums[row][lane] += std::abs(weights[lane]) * factors[lane];
        }
      }
    }
    for (int64_t row = 0; row < slice.rows; ++row) {
      for (const float sum : sums[row]) rows_[slice.first_row + row] += sum;
    }
  }

  void Divide(const Slice& slice) {
    std::array<float, PackedLayout::kMaxSliceRows> row_factors{};
    for (int64_t row = 0; row < slice.rows; ++row) {
      const int64_t index = slice.first_row + row;
      row_factors[row] = SignOfRow(index) * ReciprocalOrZero(rows_[index]);
    }
    float* terms = packed_ + tables_.column_terms + slice.index * layout_.padded_columns();
    for (int64_t column = 0; column < layout_.padded_columns(); column += kPanelColumns) {
      float* weights = Panel(slice, column);
      const PanelRow factors = ColumnDivisors(column);
      PanelRow tiny{};
      // An error in this sum would shift every row's result the same way.
      std::array<double, kPanelColumns> products{};
      for (int64_t row = 0; row < slice.rows; ++row, weights += kPanelColumns) {
        const float factor = row_factors[row];
        const float least = factor != 0 ? kTinyWeight : 0;
        for (int lane = 0; lane < kPanelColumns; ++lane) {
          weights[lane] = weights[lane] * factors[lane] * factor;
          tiny[lane] += std::abs(weights[lane]) < least ? 1.0F : 0.0F;
        }
        if (row % kCrossedPeriod != kCrossedPeriod - 1) continue;
        for (int lane = 0; lane < kPanelColumns; ++lane) {
          products[lane] -= double{weights[lane]} * weights[lane - kPanelColumns];
        }
      }
      for (int lane = 0; lane < kPanelColumns; ++lane) {
        terms[column + lane] = static_cast<float>(products[lane]);
        if (columns_[column + lane] > faint_) most_tiny_ = std::max(most_tiny_, tiny[lane]);
      }
    }
  }

  // Leaves room for the scales' own quotients and products.
  static constexpr float kLeastMean = 0x1p-100F;

  const PackedLayout& layout_;
  CrossedLayout tables_;
  float* packed_;
  std::span<float> columns_;
  std::span<float> rows_;
  float faint_ = 0;
  float most_tiny_ = 0;  // In one slice of a column.
};

}  // namespace

CrossedLayout::CrossedLayout(const PackedLayout& panels) : least_support(panels.floats()) {
  column_scales = CheckedAdd(least_support, kPanelColumns);
  row_scales = CheckedAdd(column_scales, panels.padded_columns());
  column_terms = CheckedAdd(row_scales, RoundUp(panels.rows(), kPanelColumns));
  floats = CheckedAdd(column_terms, CheckedMul(CountSlices(panels), panels.padded_columns()));
}

void CrossWeights(const PackedLayout& layout, float* packed) { Balancer(layout, packed).Run(); }

// While B fits the second-level cache, blocks of A are kept small. A larger B is streamed once for
// each block, which is then as tall as that cache allows.
CrossedBlocks::CrossedBlocks(const PackedLayout& layout)
    : most_rows(layout.floats() <= 48 * 1024 ? 50 : 200),
      pitch(kHeaderFloats + RoundUp(layout.SliceRows(0), kPanelColumns) + kPanelColumns) {}

double CrossedProductNs(const PackedLayout& layout, double rows, Processor processor) {
  // In multiply-adds of the plain product. The narrowest tiles are bound by their loads.
  constexpr double kCopyPerNumber = 8;
  constexpr double kCopyPerRow = 500;
  constexpr double kFinishPerSum = 3;
  const double share = layout.columns >= 48 ? 0.77 : 0.95;
  const auto slices = static_cast<double>(CountSlices(layout));
  const double per_row =
      static_cast<double>(layout.floats()) *
          (processor.Has(Feature::kSeparateAdders) ? share : 1.2) +
      kCopyPerNumber * static_cast<double>(layout.segments * RoundUp(layout.depth, kPanelColumns)) +
      slices * (kCopyPerRow + kFinishPerSum * static_cast<double>(layout.padded_columns()));
  return std::max(MultiplyAddNs(per_row * rows, processor.target),
                  1.05 * StreamNs(static_cast<double>(layout.bytes())));
}

}  // namespace lamina::cpu
