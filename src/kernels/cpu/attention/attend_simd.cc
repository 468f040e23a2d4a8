// Attention with one query in each lane. Both products then broadcast keys and values from where
// they lie, whatever their strides, so neither is ever packed, and softmax needs no sums across
// lanes. Keys come in blocks, with a running maximum and sum.

#include <bit>
#include <cfloat>

#include "kernels/cpu/attention/routines.h"
#include "kernels/cpu/movement/float_copy_inl.h"
#include "kernels/cpu/reduction/softmax_inl.h"

LAMINA_SIMD_BEGIN
namespace {

// A tile's totals take three quarters of the registers.
constexpr int kAttentionTileRows = 6;
constexpr int kAttentionVectors = kRegisters / 8;

using InputMatrix = StridedMatrix<const float>;

// A scale goes into the queries, which are fewer than the scores, unless it could make one
// overflow.
bool ScalesQueries(const AttentionBlock& block) { return std::abs(block.scale) <= 1; }

void ScaleRun(float* values, int64_t count, float factor) {
  MapFloats(values, values, count, [factor](Vec x) { return x * Splat(factor); });
}

// c = c * keep + a @ b, where the rows of b and c are kVectors vectors. A null `keep` means zero.
template <int kRows, int kVectors>
void MultiplyLaneTile(const float* a, MatrixStrides strides, const float* b, int64_t inner,
                      const Vec* keep, float* c) {
  constexpr int kWidth = kVectors * kLanes;
  Vec totals[kRows][kVectors];
  LAMINA_UNROLL
  for (int row = 0; row < kRows; ++row) {
    LAMINA_UNROLL
    for (int part = 0; part < kVectors; ++part) {
      totals[row][part] =
          keep != nullptr ? Load(c + row * kWidth + part * kLanes) * keep[part] : Zero();
    }
  }
  for (; inner > 0; --inner, a += strides.column, b += kWidth) {
    Vec parts[kVectors];
    LAMINA_UNROLL
    for (int part = 0; part < kVectors; ++part) parts[part] = Load(b + part * kLanes);
    LAMINA_UNROLL
    for (int row = 0; row < kRows; ++row) {
      const Vec factor = Splat(a[row * strides.row]);
      LAMINA_UNROLL
      for (int part = 0; part < kVectors; ++part) {
        totals[row][part] = MulAdd(factor, parts[part], totals[row][part]);
      }
    }
  }
  LAMINA_UNROLL
  for (int row = 0; row < kRows; ++row) {
    LAMINA_UNROLL
    for (int part = 0; part < kVectors; ++part) {
      Store(totals[row][part], c + row * kWidth + part * kLanes);
    }
  }
}

template <int kVectors>
void MultiplyLanes(InputMatrix a, int64_t rows, int64_t inner, const float* b, const Vec* keep,
                   float* c) {
  for (int64_t row = 0; row < rows;) {
    const int64_t left = rows - row;
    // Eight rows run better as four and four than as six and two.
    const int64_t height = left >= kAttentionTileRows && left != 8 ? kAttentionTileRows
                           : left >= 4                             ? 4
                                                                   : 1;
    const auto tile = height == kAttentionTileRows ? MultiplyLaneTile<kAttentionTileRows, kVectors>
                      : height == 4                ? MultiplyLaneTile<4, kVectors>
                                                   : MultiplyLaneTile<1, kVectors>;
    tile(a.At(row, 0), a.strides, b, inner, keep, c + row * kVectors * kLanes);
    row += height;
  }
}

// `scores` is [keys, width], for the keys from `first_key` on.
void AddAttentionMask(const AttentionBlock& block, int64_t first_key, int64_t keys, int64_t width,
                      float* scores) {
  if (block.mask.strides.row == 0) {
    for (int64_t key = 0; key < keys; ++key) {
      const float bias = *block.mask.At(0, first_key + key);
      if (bias == 0) continue;
      MapFloats(scores + key * width, scores + key * width, width,
                [=](Vec score) { return score + Splat(bias); });
    }
    return;
  }
  alignas(64) float turned[kLanes * kAttentionVectors * kLanes];
  if (block.queries < width) std::fill_n(turned, kLanes * width, 0.0f);
  for (int64_t key = 0; key < keys; key += kLanes, scores += kLanes * width) {
    const int64_t count = std::min<int64_t>(kLanes, keys - key);
    CopyFloatMatrix(block.mask.At(0, first_key + key), block.mask.strides, turned, {1, width},
                    block.queries, count);
    for (int64_t index = 0; index < count * width; index += kLanes) {
      Store(Load(scores + index) + Load(turned + index), scores + index);
    }
  }
}

template <int kVectors>
class RunningSoftmax {
 public:
  // Starting from a finite maximum makes a block of masked keys count as zeros, not as NaN.
  LAMINA_INLINE explicit RunningSoftmax(int64_t keys)
      : shrink_(1 / static_cast<float>(std::bit_ceil(static_cast<uint64_t>(keys)))) {
    std::fill_n(largest_, kVectors, Splat(-FLT_MAX));
    std::fill_n(sum_, kVectors, Zero());
  }

  // Turns a block of scores into weights. Earlier weights must be multiplied by `keep`.
  void Weigh(float* scores, int64_t keys, Vec* keep) {
    Vec largest[kVectors];
    Vec sum[kVectors];
    const Vec shrink = Splat(shrink_);
    LAMINA_UNROLL
    for (int part = 0; part < kVectors; ++part) largest[part] = largest_[part];
    for (int64_t key = 0; key < keys; ++key) {
      LAMINA_UNROLL
      for (int part = 0; part < kVectors; ++part) {
        largest[part] = Max(Load(scores + (key * kVectors + part) * kLanes), largest[part]);
      }
    }
    LAMINA_UNROLL
    for (int part = 0; part < kVectors; ++part) {
      keep[part] = ExpBelow(largest_[part], largest[part]);
      sum[part] = sum_[part] * keep[part];
      largest_[part] = largest[part];
    }
    for (int64_t key = 0; key < keys; ++key) {
      LAMINA_UNROLL
      for (int part = 0; part < kVectors; ++part, scores += kLanes) {
        const Vec weight = ExpBelow(Load(scores), largest[part]) * shrink;
        sum[part] += weight;
        Store(weight, scores);
      }
    }
    LAMINA_UNROLL
    for (int part = 0; part < kVectors; ++part) sum_[part] = sum[part];
  }

  void Normalise(const AttentionBlock& block, float* totals) const {
    for (int part = 0; part < kVectors; ++part) {
      Vec inverse = Splat(1) / sum_[part];
      if (block.zeroed != fused::ZeroedRows::kNone) {
        inverse = Select(Equal(sum_[part], Zero()), Zero(), inverse);
      }
      const Mask is_nan = IsNan(sum_[part]);
      const bool mends = block.zeroed == fused::ZeroedRows::kEveryNan && AnyLane(is_nan);
      for (int64_t row = 0; row < block.value_depth; ++row) {
        float* total = totals + (row * kVectors + part) * kLanes;
        const Vec mean = Load(total) * inverse;
        Store(mends ? Select(is_nan, Splat(WeighByZeros(block, row)), mean) : mean, total);
      }
    }
  }

 private:
  // Not always zero, since a value may be infinite.
  static float WeighByZeros(const AttentionBlock& block, int64_t column) {
    float sum = 0;
    for (int64_t key = 0; key < block.keys; ++key) sum += 0 * *block.value.At(key, column);
    return sum;
  }

  float shrink_;  // It keeps the sum of the weights below 1, so that large values do not overflow.
  Vec largest_[kVectors];
  Vec sum_[kVectors];
};

template <int kVectors>
void AttendInLanes(const AttentionBlock& block, float* scratch) {
  constexpr int64_t kWidth = kVectors * kLanes;
  if constexpr (kVectors > 1) {
    if (block.queries <= kWidth - kLanes) return AttendInLanes<kVectors - 1>(block, scratch);
  }
  float* queries = scratch;
  float* totals = queries + block.depth * kWidth;
  float* scores = totals + block.value_depth * kWidth;

  if (block.queries < kWidth) std::fill_n(queries, block.depth * kWidth, 0.0f);
  CopyFloatMatrix(block.query.data, block.query.strides, queries, {1, kWidth}, block.queries,
                  block.depth);
  if (ScalesQueries(block)) ScaleRun(queries, block.depth * kWidth, block.scale);

  RunningSoftmax<kVectors> softmax(block.keys);
  const int64_t blocks = CeilDiv(block.keys, kAttentionKeyBlock);
  const int64_t step =
      CeilDiv(CeilDiv(block.keys, blocks), kAttentionTileRows) * kAttentionTileRows;
  for (int64_t first = 0; first < block.keys; first += step) {
    const int64_t keys = std::min(step, block.keys - first);
    MultiplyLanes<kVectors>({block.key.At(first, 0), block.key.strides}, keys, block.depth, queries,
                            nullptr, scores);
    if (!ScalesQueries(block)) ScaleRun(scores, keys * kWidth, block.scale);
    if (block.mask.data != nullptr) AddAttentionMask(block, first, keys, kWidth, scores);
    Vec keep[kVectors];
    softmax.Weigh(scores, keys, keep);
    MultiplyLanes<kVectors>({block.value.At(first, 0), block.value.strides.Swapped()},
                            block.value_depth, keys, scores, first > 0 ? keep : nullptr, totals);
  }
  softmax.Normalise(block, totals);
  CopyFloatMatrix(totals, {1, kWidth}, block.out.data, block.out.strides, block.queries,
                  block.value_depth);
}

// out = matrix @ x, for a matrix that is contiguous along one of its axes.
void MultiplyMatrixByVector(InputMatrix matrix, int64_t rows, int64_t columns, const float* x,
                            float* out) {
  if (matrix.strides.column == 1) {
    for (int64_t row = 0; row < rows; ++row) {
      const float* line = matrix.At(row, 0);
      out[row] = FoldRun<SumFold>(columns, [=](int64_t index, int64_t count) LAMINA_INLINE_LAMBDA {
        return LoadUpTo(line + index, count) * LoadUpTo(x + index, count);
      });
    }
    return;
  }
  // Bands of columns stay in the cache while each vector of rows passes over them.
  constexpr int64_t kBandColumns = 16;
  std::fill_n(out, rows, 0.0f);
  for (int64_t band = 0; band < columns; band += kBandColumns) {
    ForEachVector(rows, [=](int64_t row, int64_t count) LAMINA_INLINE_LAMBDA {
      Vec total = Zero();
      for (int64_t column = band; column < std::min(columns, band + kBandColumns); ++column) {
        total = MulAdd(LoadUpTo(matrix.At(row, column), count), Splat(x[column]), total);
      }
      StoreUpTo(total + LoadUpTo(out + row, count), out + row, count);
    });
  }
}

void AttendOneQuery(const AttentionBlock& block, float* scratch) {
  float* query = scratch;
  float* totals = query + block.depth;
  float* scores = totals + block.value_depth;
  float* mask = scores + block.keys;

  const float query_scale = ScalesQueries(block) ? block.scale : 1;
  for (int64_t index = 0; index < block.depth; ++index)
    query[index] = *block.query.At(0, index) * query_scale;
  MultiplyMatrixByVector(block.key, block.keys, block.depth, query, scores);
  if (!ScalesQueries(block)) ScaleRun(scores, block.keys, block.scale);
  if (block.mask.data != nullptr) {
    CopyFloatMatrix(block.mask.data, block.mask.strides, mask, {}, 1, block.keys);
    ForEachVector(block.keys, [=](int64_t key, int64_t count) LAMINA_INLINE_LAMBDA {
      StoreUpTo(LoadUpTo(scores + key, count) + LoadUpTo(mask + key, count), scores + key, count);
    });
  }
  const float largest = std::max(-FLT_MAX, LargestOfRun(scores, block.keys));
  const float sum = ExponentiateRun(scores, scores, block.keys, largest);
  if ((sum == 0 && block.zeroed != fused::ZeroedRows::kNone) ||
      (std::isnan(sum) && block.zeroed == fused::ZeroedRows::kEveryNan)) {
    std::fill_n(scores, block.keys, 0.0f);
  } else {
    ScaleRun(scores, block.keys, 1 / sum);
  }
  MultiplyMatrixByVector({block.value.data, block.value.strides.Swapped()}, block.value_depth,
                         block.keys, scores, totals);
  for (int64_t index = 0; index < block.value_depth; ++index)
    *block.out.At(0, index) = totals[index];
}

static_assert(kLanes <= kAttentionMostLanes && kAttentionVectors * kLanes <= kAttentionMostQueries);
static_assert(kAttentionKeyBlock % kAttentionTileRows == 0);

}  // namespace

const AttentionRoutines kAttentionRoutines = {.lanes = kLanes,
                                              .most_queries = kAttentionVectors * kLanes,
                                              .attend = AttendInLanes<kAttentionVectors>,
                                              .attend_one = AttendOneQuery};

LAMINA_SIMD_END
