// Attention for a few queries, as when a token is decoded. Its time is that of reading the keys and
// values, so each is read once, in the order in which they lie, for all the queries that share it.
// Lanes run along the depth.

#include <cfloat>
#include <utility>

#include "base/prefetch.h"
#include "kernels/cpu/attention/operands_inl.h"
#include "kernels/cpu/movement/float_copy_inl.h"

LAMINA_SIMD_BEGIN
namespace {

// A tile has four totals for each of its queries: for four keys, or four vectors of a value.
constexpr int kStreamedTileWidth = 4;
constexpr int kStreamedTileQueries = kRegisters >= 32 ? 4 : 3;

// Rows of keys or of values.
template <typename Code>
struct StreamedRows {
  StreamedRows(const TypedMatrix& matrix, int64_t first, int64_t row_count, int64_t row_depth)
      : rows{matrix.As<Code>().At(first, 0), matrix.strides}, count(row_count), depth(row_depth) {}

  LAMINA_INLINE const Code* At(int64_t row) const { return rows.data + row * rows.strides.row; }

  StridedMatrix<const Code> rows;
  int64_t count;
  int64_t depth;
};

// Asks for a row for each one that is used. Keys and values take turns, and the processor would
// otherwise find the start of each turn, and of each page, by waiting for it.
class RowPrefetcher {
 public:
  RowPrefetcher() = default;
  RowPrefetcher(const TypedMatrix& matrix, int64_t first_element, int64_t depth)
      : stride_(matrix.strides.row * ElementSize(matrix.dtype)),
        next_(reinterpret_cast<uintptr_t>(matrix.data) + first_element * ElementSize(matrix.dtype)),
        bytes_(CacheWidth(matrix.dtype, depth) * ElementSize(matrix.dtype)) {}

  LAMINA_INLINE void Next() {
    for (int64_t offset = 0; offset < bytes_; offset += kCacheLineBytes) {
      PrefetchToL2(
          reinterpret_cast<const void*>(next_ + offset));  // NOLINT(performance-no-int-to-ptr)
    }
    next_ += stride_;
  }

 private:
  int64_t stride_ = 0;
  uintptr_t next_ = 0;  // Not a pointer, since it may pass the end of the tensor.
  int64_t bytes_ = 0;
};

// Lane i of the result is the sum of the i-th group of kCount neighbouring lanes, over all `parts`.
template <int kCount>
LAMINA_INLINE Vec SumLaneGroups(const Vec* parts) {
  if constexpr (kCount == 1) {
    return parts[0];
  } else {
    return SumPairs(SumLaneGroups<kCount / 2>(parts),
                    SumLaneGroups<kCount / 2>(parts + kCount / 2));
  }
}

// Queries are padded with zeros to `query_stride`. Scores are written in whole vectors.
template <typename Code, int kQueries>
void MultiplyQueriesByKeys(const float* queries, int64_t query_stride, StreamedRows<Code> keys,
                           RowPrefetcher prefetcher, float* scores) {
  constexpr int kTiles = kLanes / kStreamedTileWidth;
  for (int64_t first = 0; first < keys.count; first += kLanes) {
    Vec folded[kQueries][kTiles];
    for (int tile = 0; tile < kTiles; ++tile) {
      const Code* lines[kStreamedTileWidth];
      Vec totals[kQueries][kStreamedTileWidth];
      LAMINA_UNROLL
      for (int key = 0; key < kStreamedTileWidth; ++key) {
        lines[key] = keys.At(std::min(first + tile * kStreamedTileWidth + key, keys.count - 1));
        prefetcher.Next();
        LAMINA_UNROLL
        for (int query = 0; query < kQueries; ++query) totals[query][key] = Zero();
      }
      ForEachVector(keys.depth, [&](int64_t column, int64_t count) LAMINA_INLINE_LAMBDA {
        LAMINA_UNROLL
        for (int key = 0; key < kStreamedTileWidth; ++key) {
          const Vec part = LoadCached(lines[key], keys.depth, column, count);
          LAMINA_UNROLL
          for (int query = 0; query < kQueries; ++query) {
            totals[query][key] =
                MulAdd(Load(queries + query * query_stride + column), part, totals[query][key]);
          }
        }
      });
      LAMINA_UNROLL
      for (int query = 0; query < kQueries; ++query) {
        folded[query][tile] = SumLaneGroups<kStreamedTileWidth>(totals[query]);
      }
    }
    LAMINA_UNROLL
    for (int query = 0; query < kQueries; ++query) {
      Store(SumLaneGroups<kTiles>(folded[query]), scores + query * kStreamedKeyBlock + first);
    }
  }
}

// Adds to kVectors vectors of each query's sums. With one vector, it may have fewer columns.
template <typename Code, int kQueries, int kVectors>
LAMINA_INLINE void AddWeightedColumns(const float* weights, const StreamedRows<Code>& values,
                                      int64_t column, RowPrefetcher prefetcher, float* sums) {
  const int64_t stride = SpanSumFloats(values.depth);
  const int64_t count = kVectors == 1 ? values.depth - column : kLanes;
  Vec totals[kQueries][kVectors];
  LAMINA_UNROLL
  for (int query = 0; query < kQueries; ++query) {
    LAMINA_UNROLL
    for (int part = 0; part < kVectors; ++part) totals[query][part] = Zero();
  }
  for (int64_t key = 0; key < values.count; ++key) {
    prefetcher.Next();
    LAMINA_UNROLL
    for (int part = 0; part < kVectors; ++part) {
      const Vec value = LoadCached(values.At(key), values.depth, column + part * kLanes, count);
      LAMINA_UNROLL
      for (int query = 0; query < kQueries; ++query) {
        totals[query][part] =
            MulAdd(Splat(weights[query * kStreamedKeyBlock + key]), value, totals[query][part]);
      }
    }
  }
  LAMINA_UNROLL
  for (int query = 0; query < kQueries; ++query) {
    LAMINA_UNROLL
    for (int part = 0; part < kVectors; ++part) {
      float* sum = sums + query * stride + column + part * kLanes;
      StoreUpTo(Load(sum) + totals[query][part], sum, count);
    }
  }
}

template <typename Code, int kQueries>
void AddWeightedValues(const float* weights, StreamedRows<Code> values, RowPrefetcher prefetcher,
                       float* sums) {
  int64_t column = 0;
  for (; column + kStreamedTileWidth * kLanes <= values.depth;
       column += kStreamedTileWidth * kLanes) {
    AddWeightedColumns<Code, kQueries, kStreamedTileWidth>(weights, values, column,
                                                           std::exchange(prefetcher, {}), sums);
  }
  if (column + 2 * kLanes <= values.depth) {
    AddWeightedColumns<Code, kQueries, 2>(weights, values, column, std::exchange(prefetcher, {}),
                                          sums);
    column += 2 * kLanes;
  }
  for (; column < values.depth; column += kLanes) {
    AddWeightedColumns<Code, kQueries, 1>(weights, values, column, std::exchange(prefetcher, {}),
                                          sums);
  }
}

// Calls body(first, std::integral_constant) for tiles of about equal numbers of queries.
template <typename Body>
LAMINA_INLINE void ForEachQueryTile(int64_t queries, const Body& body) {
  for (int64_t first = 0, tiles = CeilDiv(queries, kStreamedTileQueries); tiles > 0; --tiles) {
    const int64_t size = CeilDiv(queries - first, tiles);
    if (size == 1) body(first, std::integral_constant<int, 1>());
    if (size == 2) body(first, std::integral_constant<int, 2>());
    if (size == 3) body(first, std::integral_constant<int, 3>());
    if constexpr (kStreamedTileQueries == 4) {
      if (size == 4) body(first, std::integral_constant<int, 4>());
    }
    first += size;
  }
}

void FinishStreamedScores(const AttentionBlock& query, KeyRange keys, float* scores) {
  ScaleAndCapScores(query, scores, keys.size());
  for (const TypedMatrix* mask : {&query.filled, &query.mask, &query.second_mask}) {
    for (int64_t key = 0; mask->data != nullptr && key < keys.size(); key += kLanes) {
      const Vec entries = LoadMaskRun(*mask, 0, keys.begin + key, keys.size() - key);
      const Vec score = Load(scores + key);
      Store(mask == &query.filled ? FillScores(query, entries, score)
                                  : AddMaskToScores(*mask, entries, score),
            scores + key);
    }
  }
  const KeyRange visible = query.VisibleKeys();
  const auto place = [&](int64_t key) {
    return scores + std::clamp<int64_t>(key - keys.begin, 0, keys.size());
  };
  std::fill(scores, place(visible.begin), -INFINITY);
  std::fill(place(visible.end), scores + RoundUp(keys.size(), kLanes), -INFINITY);
}

// Turns whole vectors of scores into weights, and brings the earlier sums to the same largest
// score.
void WeighStreamedScores(const AttentionBlock& query, float* scores, int64_t count, float* sums) {
  float& largest = sums[query.value_depth + 1];
  Vec most = Splat(largest);
  for (int64_t key = 0; key < count; key += kLanes) most = MaxSkippingNan(Load(scores + key), most);
  if (const float grown = MaxOfLanes(most); grown > largest) {
    const Vec keep = ExpBelowOrZero(Splat(largest), Splat(grown));
    MapFloats(sums, sums, query.value_depth + 1, [keep](Vec sum) { return sum * keep; });
    largest = grown;
  }
  most = Splat(largest);
  const Vec shrink = Splat(WeightShrink(query.keys));
  Vec total = Zero();
  for (int64_t key = 0; key < count; key += kLanes) {
    const Vec weight = ExpBelowOrZero(Load(scores + key), most) * shrink;
    total += weight;
    Store(weight, scores + key);
  }
  sums[query.value_depth] += SumOfLanes(total);
}

// Short turns keep what was fetched ahead in the first-level cache, and leave little to wait for at
// the start. But each ends with sums across lanes.
int64_t KeysInTurn(const AttentionBlock& block) {
  constexpr int64_t kTurnBytes = 8 << 10;
  const int64_t row_bytes = std::max<int64_t>(block.depth * ElementSize(block.key.dtype), 1);
  return std::clamp(RoundUp(kTurnBytes / row_bytes, kAttentionMostLanes), kStreamedKeyBlock / 4,
                    kStreamedKeyBlock);
}

// A query's sums are its weighted values, then its weights, and then its largest score.
void SumSpanOfKeys(std::span<const AttentionBlock> queries, KeyRange span, int64_t next_keys,
                   float* sums, float* scratch) {
  const AttentionBlock& shared = queries[0];
  const int64_t count = std::ssize(queries);
  const int64_t query_stride = RoundUp(shared.depth, kLanes);
  const int64_t sum_stride = SpanSumFloats(shared.value_depth);
  float* scores = scratch + count * query_stride;

  std::fill(scratch, scores, 0.0f);
  std::fill_n(sums, count * sum_stride, 0.0f);
  const float scale = ScalesQueries(shared) ? shared.rules.scale : 1;
  for (int64_t index = 0; index < count; ++index) {
    float* query = scratch + index * query_stride;
    CopyFloatMatrix(queries[index].query.data, queries[index].query.strides, query, {}, 1,
                    shared.depth);
    ScaleRun(query, shared.depth, scale);
    // Starting from a finite maximum makes a block of masked keys count as zeros, not as NaN.
    sums[index * sum_stride + shared.value_depth + 1] = -FLT_MAX;
  }

  const int64_t turn = KeysInTurn(shared);
  for (int64_t begin = span.begin; begin < span.end; begin += turn) {
    const KeyRange keys = {begin, std::min(begin + turn, span.end)};
    RowPrefetcher values_ahead(shared.value, begin * shared.value.strides.row, shared.value_depth);
    DispatchCacheCode(shared.key.dtype, [&]<typename Code>(Code) {
      ForEachQueryTile(count, [&](int64_t first, auto size) {
        MultiplyQueriesByKeys<Code, size>(scratch + first * query_stride, query_stride,
                                          {shared.key, begin, keys.size(), shared.depth},
                                          std::exchange(values_ahead, {}),
                                          scores + first * kStreamedKeyBlock);
      });
    });
    for (int64_t index = 0; index < count; ++index) {
      float* row = scores + index * kStreamedKeyBlock;
      FinishStreamedScores(queries[index], keys, row);
      WeighStreamedScores(shared, row, keys.size(), sums + index * sum_stride);
    }
    RowPrefetcher keys_ahead(shared.key,
                             keys.end < span.end ? keys.end * shared.key.strides.row : next_keys,
                             shared.depth);
    DispatchCacheCode(shared.value.dtype, [&]<typename Code>(Code) {
      ForEachQueryTile(count, [&](int64_t first, auto size) {
        AddWeightedValues<Code, size>(scores + first * kStreamedKeyBlock,
                                      {shared.value, begin, keys.size(), shared.value_depth},
                                      std::exchange(keys_ahead, {}), sums + first * sum_stride);
      });
    });
  }
}

void FinishStreamedQuery(const AttentionBlock& query, float* sums, int64_t spans, int64_t stride) {
  if (query.VisibleKeys().size() == 0) return WriteZeros(query);
  const int64_t depth = query.value_depth;
  float largest = -FLT_MAX;
  for (int64_t span = 0; span < spans; ++span) {
    largest = std::max(largest, sums[span * stride + depth + 1]);
  }
  for (int64_t span = 0; span < spans; ++span) {
    const float* part = sums + span * stride;
    const Vec keep = ExpBelowOrZero(Splat(part[depth + 1]), Splat(largest));
    ForEachVector(depth + 1, [&](int64_t column, int64_t count) LAMINA_INLINE_LAMBDA {
      const Vec earlier = span > 0 ? Load(sums + column) : Zero();
      StoreUpTo(MulAdd(Load(part + column), keep, earlier), sums + column, count);
    });
  }
  const float weights = sums[depth];
  const fused::ZeroedRows zeroed = query.rules.zeroed;
  ScaleRun(sums, depth, weights == 0 && zeroed != fused::ZeroedRows::kNone ? 0 : 1 / weights);
  if (std::isnan(weights) && zeroed == fused::ZeroedRows::kEveryNan) {
    for (int64_t column = 0; column < depth; ++column) sums[column] = WeighByZeros(query, column);
  }
  CopyFloatMatrix(sums, {}, query.out.data, query.out.strides, 1, depth);
}

static_assert(kStreamedKeyBlock % kLanes == 0 && kLanes % kStreamedTileWidth == 0);

}  // namespace

const StreamedAttentionRoutines kStreamedAttentionRoutines = {.sum_span = SumSpanOfKeys,
                                                              .finish = FinishStreamedQuery};

LAMINA_SIMD_END
