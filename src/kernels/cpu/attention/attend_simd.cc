// Attention with one query in each lane. Both products then broadcast keys and values from where
// they lie, whatever their strides, so neither is ever packed, and softmax needs no sums across
// lanes. Keys come in blocks, with a running maximum and sum.

#include <cfloat>

#include "kernels/cpu/attention/operands_inl.h"
#include "kernels/cpu/movement/float_copy_inl.h"

LAMINA_SIMD_BEGIN
namespace {

// A tile's totals take three quarters of the registers.
constexpr int kAttentionTileRows = 6;
constexpr int kAttentionVectors = kRegisters / 8;

using InputMatrix = StridedMatrix<const float>;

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

// The scores of a block of keys: a row for each key, and a lane for each query.
struct LaneScores {
  float* data;
  int64_t first_key;
  int64_t keys;
  int64_t width;
};

// scores = combine(entries, scores).
template <typename Combine>
void ApplyMaskInLanes(const TypedMatrix& mask, int64_t queries, const LaneScores& scores,
                      const Combine& combine) {
  if (mask.strides.row == 0) {
    for (int64_t key = 0; key < scores.keys; ++key) {
      const int64_t at = (scores.first_key + key) * mask.strides.column;
      const bool is_bool = mask.dtype == DType::kBool;
      const float entry = is_bool ? mask.As<uint8_t>().data[at] : mask.As<float>().data[at];
      if (!is_bool && entry == 0) continue;
      float* row = scores.data + key * scores.width;
      MapFloats(row, row, scores.width, [&](Vec score) { return combine(Splat(entry), score); });
    }
    return;
  }
  for (int64_t query = 0; query < scores.width; query += kLanes) {
    for (int64_t key = 0; key < scores.keys; key += kLanes) {
      const int64_t count = scores.keys - key;
      Vec entries[kLanes];
      LAMINA_UNROLL
      for (int lane = 0; lane < kLanes; ++lane) {
        entries[lane] =
            LoadMaskRun(mask, std::min(query + lane, queries - 1), scores.first_key + key, count);
      }
      Transpose(entries);
      LAMINA_UNROLL
      for (int step = 0; step < kLanes; ++step) {
        if (step >= count) break;
        float* row = scores.data + (key + step) * scores.width + query;
        Store(combine(entries[step], Load(row)), row);
      }
    }
  }
}

// Query i sees the key if key - position <= i < key - position + window.
void HideKeysInLanes(const AttentionBlock& block, const LaneScores& scores) {
  const Vec hidden = Splat(-INFINITY);
  for (int64_t key = 0; key < scores.keys; ++key) {
    const int64_t first = scores.first_key + key - block.position;
    const int64_t end = block.rules.window > 0 ? first + block.rules.window : scores.width;
    if (first <= 0 && end >= scores.width) continue;
    for (int64_t query = 0; query < scores.width; query += kLanes) {
      const auto lanes_before = [query](int64_t limit) {
        return FirstLanes(std::clamp<int64_t>(limit - query, 0, kLanes));
      };
      float* row = scores.data + key * scores.width + query;
      Store(Select(lanes_before(first), hidden, Select(lanes_before(end), Load(row), hidden)), row);
    }
  }
}

void FinishScoresInLanes(const AttentionBlock& block, const LaneScores& scores) {
  ScaleAndCapScores(block, scores.data, scores.keys * scores.width);
  if (block.filled.data != nullptr) {
    ApplyMaskInLanes(block.filled, block.queries, scores,
                     [&](Vec truths, Vec score) { return FillScores(block, truths, score); });
  }
  for (const TypedMatrix& mask : {block.mask, block.second_mask}) {
    if (mask.data == nullptr) continue;
    ApplyMaskInLanes(mask, block.queries, scores,
                     [&](Vec entries, Vec score) { return AddMaskToScores(mask, entries, score); });
  }
  if (block.rules.causal) HideKeysInLanes(block, scores);
}

// Rows of keys or values as floats: where they lie, or else decoded into `spare`.
InputMatrix FloatRows(const TypedMatrix& matrix, int64_t first, int64_t count, int64_t depth,
                      float* spare) {
  if (matrix.dtype == DType::kFloat32) return {matrix.As<float>().At(first, 0), matrix.strides};
  DecodeCacheLines(matrix, first, count, depth, spare);
  return {spare, {depth, 1}};
}

template <int kVectors>
class RunningSoftmax {
 public:
  // Starting from a finite maximum makes a block of masked keys count as zeros, not as NaN.
  LAMINA_INLINE explicit RunningSoftmax(int64_t keys) : shrink_(WeightShrink(keys)) {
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
      if (block.rules.zeroed != fused::ZeroedRows::kNone) {
        inverse = Select(Equal(sum_[part], Zero()), Zero(), inverse);
      }
      const Mask is_nan = IsNan(sum_[part]);
      const bool mends = block.rules.zeroed == fused::ZeroedRows::kEveryNan && AnyLane(is_nan);
      for (int64_t row = 0; row < block.value_depth; ++row) {
        float* total = totals + (row * kVectors + part) * kLanes;
        const Vec mean = Load(total) * inverse;
        Store(mends ? Select(is_nan, Splat(WeighByZeros(block, row)), mean) : mean, total);
      }
    }
  }

 private:
  float shrink_;
  Vec largest_[kVectors];
  Vec sum_[kVectors];
};

template <int kVectors>
void AttendInLanes(const AttentionBlock& block, float* scratch) {
  constexpr int64_t kWidth = kVectors * kLanes;
  if constexpr (kVectors > 1) {
    if (block.queries <= kWidth - kLanes) return AttendInLanes<kVectors - 1>(block, scratch);
  }
  const KeyRange visible = block.VisibleKeys();
  if (visible.size() == 0) return WriteZeros(block);
  float* queries = scratch;
  float* totals = queries + block.depth * kWidth;
  float* scores = totals + block.value_depth * kWidth;
  float* spare = scores + std::min(visible.size(), kAttentionKeyBlock) * kWidth;

  if (block.queries < kWidth) std::fill_n(queries, block.depth * kWidth, 0.0f);
  CopyFloatMatrix(block.query.data, block.query.strides, queries, {1, kWidth}, block.queries,
                  block.depth);
  if (ScalesQueries(block)) ScaleRun(queries, block.depth * kWidth, block.rules.scale);

  RunningSoftmax<kVectors> softmax(visible.size());
  const int64_t blocks = CeilDiv(visible.size(), kAttentionKeyBlock);
  const int64_t step = RoundUp(CeilDiv(visible.size(), blocks), kAttentionTileRows);
  for (int64_t first = visible.begin; first < visible.end; first += step) {
    const int64_t keys = std::min(step, visible.end - first);
    MultiplyLanes<kVectors>(FloatRows(block.key, first, keys, block.depth, spare), keys,
                            block.depth, queries, nullptr, scores);
    FinishScoresInLanes(block, {scores, first, keys, kWidth});
    Vec keep[kVectors];
    softmax.Weigh(scores, keys, keep);
    const InputMatrix values = FloatRows(block.value, first, keys, block.value_depth, spare);
    MultiplyLanes<kVectors>({values.data, values.strides.Swapped()}, block.value_depth, keys,
                            scores, first > visible.begin ? keep : nullptr, totals);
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

  const float query_scale = ScalesQueries(block) ? block.rules.scale : 1;
  for (int64_t index = 0; index < block.depth; ++index)
    query[index] = *block.query.At(0, index) * query_scale;
  MultiplyMatrixByVector(block.key.As<float>(), block.keys, block.depth, query, scores);
  if (!ScalesQueries(block)) ScaleRun(scores, block.keys, block.rules.scale);
  if (block.mask.data != nullptr) {
    CopyFloatMatrix(block.mask.As<float>().data, block.mask.strides, mask, {}, 1, block.keys);
    ForEachVector(block.keys, [=](int64_t key, int64_t count) LAMINA_INLINE_LAMBDA {
      StoreUpTo(LoadUpTo(scores + key, count) + LoadUpTo(mask + key, count), scores + key, count);
    });
  }
  const float largest = std::max(-FLT_MAX, LargestOfRun(scores, block.keys));
  const float sum = ExponentiateRun(scores, scores, block.keys, largest);
  if ((sum == 0 && block.rules.zeroed != fused::ZeroedRows::kNone) ||
      (std::isnan(sum) && block.rules.zeroed == fused::ZeroedRows::kEveryNan)) {
    std::fill_n(scores, block.keys, 0.0f);
  } else {
    ScaleRun(scores, block.keys, 1 / sum);
  }
  MultiplyMatrixByVector({block.value.As<float>().data, block.value.strides.Swapped()},
                         block.value_depth, block.keys, scores, totals);
  for (int64_t index = 0; index < block.value_depth; ++index)
    *block.out.At(0, index) = totals[index];
}

bool AreFinite(const float* values, int64_t length) {
  return FoldRun<SumFold>(length, [=](int64_t index, int64_t count) LAMINA_INLINE_LAMBDA {
           return LoadUpTo(values + index, count) * Zero();
         }) == 0;
}

static_assert(kLanes <= kAttentionMostLanes && kAttentionVectors * kLanes <= kAttentionMostQueries);
static_assert(kAttentionKeyBlock % kAttentionTileRows == 0);

}  // namespace

const AttentionRoutines kAttentionRoutines = {.lanes = kLanes,
                                              .most_queries = kAttentionVectors * kLanes,
                                              .attend = AttendInLanes<kAttentionVectors>,
                                              .attend_one = AttendOneQuery,
                                              .are_finite = AreFinite};

LAMINA_SIMD_END
