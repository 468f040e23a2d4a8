#include "kernels/cpu/elementwise/log_inl.h"
#include "kernels/cpu/movement/float_copy_inl.h"
#include "kernels/cpu/reduction/routines.h"
#include "kernels/cpu/reduction/softmax_inl.h"

LAMINA_SIMD_BEGIN
namespace {

void SoftmaxAlongColumns(const float* in, float* out, int64_t pitch, int64_t rows, int64_t columns,
                         bool logarithm) {
  ForEachVector(columns, [=](int64_t column, int64_t count) LAMINA_INLINE_LAMBDA {
    const auto read = [=](const float* from, int64_t row) LAMINA_INLINE_LAMBDA {
      return LoadUpTo(from + row * pitch + column, count);
    };
    Vec largest = read(in, 0);
    for (int64_t row = 1; row < rows; ++row) largest = Max(largest, read(in, row));
    Vec sum = Zero();
    for (int64_t row = 0; row < rows; ++row) {
      const Vec weight = ExpBelowOrZero(read(in, row), largest);
      sum += weight;
      if (!logarithm) StoreUpTo(weight, out + row * pitch + column, count);
    }
    const Vec total = logarithm ? Log(sum) : Splat(1) / sum;
    for (int64_t row = 0; row < rows; ++row) {
      const Vec result = logarithm ? read(in, row) - largest - total : read(out, row) * total;
      StoreUpTo(result, out + row * pitch + column, count);
    }
  });
}

// Rows of a few classes would fill a vector poorly, so they are turned into columns and back.
constexpr int64_t kShortSoftmaxRow = 24;

void SoftmaxAlongShortRows(const float* in, float* out, int64_t rows, int64_t length,
                           bool logarithm) {
  constexpr int64_t kBatch = 128;
  alignas(64) float columns[kShortSoftmaxRow * kBatch];
  for (int64_t first = 0; first < rows; first += kBatch) {
    const int64_t count = std::min(kBatch, rows - first);
    CopyFloatMatrix(in + first * length, {length, 1}, columns, {1, kBatch}, count, length);
    SoftmaxAlongColumns(columns, columns, kBatch, length, count, logarithm);
    CopyFloatMatrix(columns, {1, kBatch}, out + first * length, {length, 1}, count, length);
  }
}

void SoftmaxAlongRows(const float* in, float* out, int64_t rows, int64_t length, bool logarithm) {
  if (length <= kShortSoftmaxRow && rows >= kLanes) {
    return SoftmaxAlongShortRows(in, out, rows, length, logarithm);
  }
  for (int64_t row = 0; row < rows; ++row, in += length, out += length) {
    const float largest = LargestOfRun(in, length);
    if (!logarithm) {
      const Vec inverse = Splat(1 / ExponentiateRun(in, out, length, largest));
      MapFloats(out, out, length, [=](Vec weight) { return weight * inverse; });
      continue;
    }
    const float sum =
        FoldRun<SumFold>(length, [=](int64_t index, int64_t count) LAMINA_INLINE_LAMBDA {
          return ExpBelowOrZero(LoadUpTo(in + index, count), Splat(largest));
        });
    const Vec log_sum = Splat(std::log(sum));
    MapFloats(in, out, length, [=](Vec x) { return x - Splat(largest) - log_sum; });
  }
}

}  // namespace

const SoftmaxRoutines kSoftmaxRoutines = {.along_rows = SoftmaxAlongRows,
                                          .along_columns = SoftmaxAlongColumns};

LAMINA_SIMD_END
