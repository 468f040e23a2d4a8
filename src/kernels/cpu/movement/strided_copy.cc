#include "kernels/cpu/movement/strided_copy.h"

#include <cstring>

#include "kernels/cpu/shares.h"

namespace lamina::cpu {
namespace {

// The side of the squares that a transposition works in: a cache line of floats.
constexpr int64_t kCopyTileSide = 16;

template <typename Element>
void CopyElementMatrix(const void* from, MatrixStrides from_strides, void* to,
                       MatrixStrides to_strides, int64_t rows, int64_t columns) {
  // The inner loop runs down a band of rows where those are the longer side.
  constexpr int64_t kBandRows = 256;
  if (columns >= rows) {
    from_strides = from_strides.Swapped();
    to_strides = to_strides.Swapped();
    std::swap(rows, columns);
  }
  for (int64_t band = 0; band < rows; band += kBandRows) {
    const int64_t band_end = std::min(rows, band + kBandRows);
    for (int64_t column = 0; column < columns; ++column) {
      const Element* source = static_cast<const Element*>(from) + column * from_strides.column;
      Element* target = static_cast<Element*>(to) + column * to_strides.column;
      for (int64_t row = band; row < band_end; ++row) {
        std::memcpy(target + row * to_strides.row, source + row * from_strides.row,
                    sizeof(Element));
      }
    }
  }
}

}  // namespace

MatrixCopier::MatrixCopier(DType dtype, Target isa)
    : element_size_(ElementSize(dtype)), copy_floats_(SelectFloatCopyRoutines(isa).copy) {}

void MatrixCopier::Copy(const void* from, MatrixStrides from_strides, void* to,
                        MatrixStrides to_strides, int64_t rows, int64_t columns) const {
  if (element_size_ == sizeof(float)) {
    return copy_floats_(static_cast<const float*>(from), from_strides, static_cast<float*>(to),
                        to_strides, rows, columns);
  }
  constexpr int64_t kWorthACall = 8;
  if (from_strides.column == 1 && to_strides.column == 1 && columns >= kWorthACall) {
    for (int64_t row = 0; row < rows; ++row) {
      std::memcpy(static_cast<std::byte*>(to) + row * to_strides.row * element_size_,
                  static_cast<const std::byte*>(from) + row * from_strides.row * element_size_,
                  columns * element_size_);
    }
    return;
  }
  const auto copy = element_size_ == 1   ? CopyElementMatrix<uint8_t>
                    : element_size_ == 2 ? CopyElementMatrix<uint16_t>
                                         : CopyElementMatrix<uint64_t>;
  copy(from, from_strides, to, to_strides, rows, columns);
}

StridedCopy::StridedCopy(const Shape& shape, const StridedBlock& from, const StridedBlock& to,
                         const MatrixCopier& copier)
    : nest_(shape, std::array{from.strides, to.strides}),
      copier_(copier),
      from_offset_(from.offset),
      to_offset_(to.offset),
      grain_(nest_.PairWithContiguousAxis(0) ? kCopyTileSide * nest_.columns() : kCopyTileSide) {}

void StridedCopy::RunPart(const void* from, void* to, ThreadPool& pool, RowRange bands,
                          int64_t height) const {
  const int64_t size = copier_.element_size();
  const std::byte* source = static_cast<const std::byte*>(from) + from_offset_ * size;
  std::byte* target = static_cast<std::byte*>(to) + to_offset_ * size;
  const auto copy_block = [&](const LoopNest::Block& block) {
    copier_.Copy(source + block.offsets[0] * size, nest_.strides(0),
                 target + block.offsets[1] * size, nest_.strides(1), block.rows, block.columns);
  };
  const int64_t band = nest_.count() / height;
  const int64_t first = bands.begin * band;
  ForEachShare(pool, bands.size() * band, kMinShareElements, grain_,
               [&](int64_t begin, int64_t end, int) {
                 nest_.ForEachBlock(first + begin, first + end, copy_block);
               });
}

}  // namespace lamina::cpu
