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
#pragma GCC unroll 4
      for (int64_t row = band; row < band_end; ++row) {
        std::memcpy(target + row * to_strides.row, source + row * from_strides.row,
                    sizeof(Element));
      }
    }
  }
}

template <typename Element>
void FillElementRows(const void* from, int64_t from_pitch, void* to, int64_t to_pitch, int64_t rows,
                     int64_t columns) {
  constexpr int64_t kChunk = 32 / sizeof(Element);  // At -O2, only a fixed count is vectorised.
  for (int64_t row = 0; row < rows; ++row) {
    const Element value = static_cast<const Element*>(from)[row * from_pitch];
    Element* next = static_cast<Element*>(to) + row * to_pitch;
    int64_t left = columns;
    for (; left >= kChunk; left -= kChunk, next += kChunk) {
      for (int64_t index = 0; index < kChunk; ++index) next[index] = value;
    }
    std::fill_n(next, left, value);
  }
}

constexpr int64_t kByteSquareSide = 8;

// Zipping each row of the upper half with one of the lower, three times over, transposes the
// square.
void TransposeByteSquare(const std::byte* from, int64_t from_pitch, std::byte* to,
                         int64_t to_pitch) {
  using Words = uint64_t __attribute__((vector_size(16)));
  using Bytes = uint8_t __attribute__((vector_size(16)));
  const auto load = [&](int row) {
    uint64_t word = 0;
    std::memcpy(&word, from + row * from_pitch, sizeof(word));
    return __builtin_bit_cast(Bytes, Words{word, 0});
  };
  const auto lower = [](Bytes a, Bytes b) {
    return __builtin_shufflevector(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
  };
  const auto upper = [](Bytes a, Bytes b) {
    return __builtin_shufflevector(a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15,
                                   31);
  };
  std::array<Bytes, 4> pairs = {lower(load(0), load(4)), lower(load(1), load(5)),
                                lower(load(2), load(6)), lower(load(3), load(7))};
#pragma GCC unroll 2
  for (int round = 0; round < 2; ++round) {
    pairs = {lower(pairs[0], pairs[2]), upper(pairs[0], pairs[2]), lower(pairs[1], pairs[3]),
             upper(pairs[1], pairs[3])};
  }
#pragma GCC unroll 8
  for (int row = 0; row < kByteSquareSide; ++row) {
    const uint64_t word = __builtin_bit_cast(Words, pairs[row / 2])[row % 2];
    std::memcpy(to + row * to_pitch, &word, sizeof(word));
  }
}

// The last squares overlap those before them, so both sides must be at least one square long.
void TransposeBytes(const std::byte* from, int64_t from_pitch, std::byte* to, int64_t to_pitch,
                    int64_t rows, int64_t columns) {
  constexpr int64_t kBandRows = 64;  // Its part of each line of the result is one cache line.
  for (int64_t band = 0; band < rows; band += kBandRows) {
    for (int64_t left = 0; left < columns; left += kByteSquareSide) {
      const int64_t column = std::min(left, columns - kByteSquareSide);
      for (int64_t top = band; top < std::min(rows, band + kBandRows); top += kByteSquareSide) {
        const int64_t row = std::min(top, rows - kByteSquareSide);
        TransposeByteSquare(from + row * from_pitch + column, from_pitch,
                            to + column * to_pitch + row, to_pitch);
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
  if (from_strides.column == 0 && to_strides.column == 1 && columns >= kWorthACall) {
    const auto fill = element_size_ == 1   ? FillElementRows<uint8_t>
                      : element_size_ == 2 ? FillElementRows<uint16_t>
                                           : FillElementRows<uint64_t>;
    return fill(from, from_strides.row, to, to_strides.row, rows, columns);
  }
  if (element_size_ == 1 && std::min(rows, columns) >= kByteSquareSide) {
    const auto* source = static_cast<const std::byte*>(from);
    auto* target = static_cast<std::byte*>(to);
    if (from_strides.column == 1 && to_strides.row == 1) {
      return TransposeBytes(source, from_strides.row, target, to_strides.column, rows, columns);
    }
    if (from_strides.row == 1 && to_strides.column == 1) {
      return TransposeBytes(source, from_strides.column, target, to_strides.row, columns, rows);
    }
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
