#include <cstring>

#include "kernels/cpu/simd/vec.h"
#include "kernels/cpu/typed/products.h"

LAMINA_SIMD_BEGIN
namespace {

constexpr int kTypedTileRows = 4;
#if defined(LAMINA_SIMD_PORTABLE)
constexpr int kTypedVectorBytes = 16;
constexpr int kTypedTileVectors = 2;
#else
constexpr int kTypedVectorBytes = kLanes * sizeof(float);
constexpr int kTypedTileVectors = kRegisters / 8;  // The sums take half of the registers.
#endif

template <typename T, bool kDistances>
void MultiplyTypedTile(const PanelProduct& product, int64_t first_row, int64_t first_column) {
  typedef T Vector __attribute__((vector_size(kTypedVectorBytes)));  // NOLINT(modernize-use-using)
  constexpr int64_t kVectorLanes = kTypedVectorBytes / sizeof(T);
  const int64_t rows = std::min<int64_t>(kTypedTileRows, product.rows - first_row);
  const T* a[kTypedTileRows];
  for (int row = 0; row < kTypedTileRows; ++row) {
    a[row] = static_cast<const T*>(product.a) + (first_row + row % rows) * product.depth;
  }
  const T* b = static_cast<const T*>(product.panel) + first_column;
  Vector sums[kTypedTileRows][kTypedTileVectors] = {};
  for (int64_t step = 0; step < product.depth; ++step, b += kTypedPanelBytes / sizeof(T)) {
    LAMINA_UNROLL for (int vector = 0; vector < kTypedTileVectors; ++vector) {
      Vector right;
      std::memcpy(&right, b + vector * kVectorLanes, sizeof(right));
      LAMINA_UNROLL for (int row = 0; row < kTypedTileRows; ++row) {
        const T left = a[row][step];
        sums[row][vector] += kDistances ? (left - right) * (left - right) : left * right;
      }
    }
  }
  T results[kTypedTileRows][kTypedTileVectors * kVectorLanes];
  LAMINA_UNROLL for (int row = 0; row < kTypedTileRows; ++row) {
    LAMINA_UNROLL for (int vector = 0; vector < kTypedTileVectors; ++vector) {
      const Vector sum = sums[row][vector];
      std::memcpy(&results[row][vector * kVectorLanes], &sum, sizeof(sum));
    }
  }
  const int64_t columns =
      std::min(kTypedTileVectors * kVectorLanes, product.columns - first_column);
  for (int64_t row = 0; row < rows; ++row) {
    std::memcpy(static_cast<T*>(product.out) + (first_row + row) * product.out_pitch + first_column,
                results[row], columns * sizeof(T));
  }
}

template <typename T, bool kDistances>
void MultiplyTypedPanel(const PanelProduct& product) {
  constexpr int64_t kTileColumns = kTypedTileVectors * kTypedVectorBytes / sizeof(T);
  for (int64_t row = 0; row < product.rows; row += kTypedTileRows) {
    for (int64_t column = 0; column < product.columns; column += kTileColumns) {
      MultiplyTypedTile<T, kDistances>(product, row, column);
    }
  }
}

PanelFunction* FindPanelFunction(DType dtype, bool distances) {
  if (distances && dtype == DType::kFloat32) return MultiplyTypedPanel<float, true>;
  if (dtype == DType::kFloat64) {
    return distances ? MultiplyTypedPanel<double, true> : MultiplyTypedPanel<double, false>;
  }
  if (dtype == DType::kInt32) return MultiplyTypedPanel<uint32_t, false>;
  return dtype == DType::kInt64 ? MultiplyTypedPanel<uint64_t, false> : nullptr;
}

}  // namespace

const TypedProductRoutines kTypedProductRoutines = {.find = FindPanelFunction};

LAMINA_SIMD_END
