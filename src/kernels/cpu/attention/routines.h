#pragma once

#include "kernels/cpu/movement/loop_nest.h"
#include "kernels/cpu/simd/dispatch.h"
#include "ops/forms/attention_layout.h"

namespace lamina::cpu {

template <typename Element>
struct StridedMatrix {
  Element* data = nullptr;
  MatrixStrides strides;

  Element* At(int64_t row, int64_t column) const {
    return data + row * strides.row + column * strides.column;
  }
};

// An operand that has one of several types. Its data is null if it is omitted.
struct TypedMatrix {
  const void* data = nullptr;
  MatrixStrides strides;
  DType dtype = DType::kFloat32;

  template <typename Element>
  StridedMatrix<const Element> As() const {
    return {static_cast<const Element*>(data), strides};
  }
};

// Some queries of one head, and all that they attend to.
struct AttentionBlock {
  StridedMatrix<const float> query;  // [queries, depth]
  TypedMatrix key;                   // [keys, depth]: floats with any strides, or a cache's lines.
  TypedMatrix value;                 // [keys, value_depth], likewise.
  TypedMatrix mask;                  // [queries, keys]. Along keys, its stride is 0 or 1.
  TypedMatrix filled;                // Likewise, as is the next.
  TypedMatrix second_mask;
  StridedMatrix<float> out;  // [queries, value_depth]
  int64_t queries = 0;
  int64_t keys = 0;      // All that exist, seen or not.
  int64_t position = 0;  // Of the first query.
  int64_t depth = 0;
  int64_t value_depth = 0;
  AttentionRules rules;

  KeyRange VisibleKeys() const { return rules.VisibleKeys(keys, position, queries); }
};

// Scores exist for this many keys at a time, which keeps them in the first-level cache, and the
// workspace independent of the sequence's length.
inline constexpr int64_t kAttentionKeyBlock = 96;
inline constexpr int64_t kAttentionMostLanes = 16;
inline constexpr int64_t kAttentionMostQueries = 64;

struct AttentionRoutines {
  int64_t lanes;
  int64_t most_queries;

  // For up to `most_queries`. For each, rounded up to whole vectors, the scratch space has
  // depth + value_depth + min(keys, kAttentionKeyBlock) floats. If keys or values are not float32,
  // it has room for a block of either after that.
  void (*attend)(const AttentionBlock& block, float* scratch);

  // For one query and at least one key, with no rules but a scale, a float mask and zeroed rows.
  // Keys and values are each contiguous along one axis. The scratch space has
  // depth + value_depth + 2 * keys floats.
  void (*attend_one)(const AttentionBlock& block, float* scratch);

  bool (*are_finite)(const float* values, int64_t count);
};
LAMINA_DECLARE_SIMD(AttentionRoutines)

// Attention for a few queries that read the same keys and values, whose rows are contiguous. Each
// query is a block of its own. The keys may be divided into spans, for several threads.
inline constexpr int64_t kMostStreamedQueries = 16;
inline constexpr int64_t kStreamedKeyBlock = 128;

// What a span of keys gives one query: its weighted values, its largest score and its weights' sum.
inline int64_t SpanSumFloats(int64_t value_depth) {
  return RoundUp(value_depth + 2, kAttentionMostLanes);
}
inline int64_t StreamedScratchFloats(int64_t depth) {
  return RoundUp(depth, kAttentionMostLanes) + kStreamedKeyBlock;
}

struct StreamedAttentionRoutines {
  // The sums and the scratch space have the floats above for each query. `next_keys` is where the
  // keys that are read next are likely to start, in elements from the first of these.
  void (*sum_span)(std::span<const AttentionBlock> queries, KeyRange keys, int64_t next_keys,
                   float* sums, float* scratch);
  // Writes a query's result. Its sums lie `stride` floats apart, and are overwritten.
  void (*finish)(const AttentionBlock& query, float* sums, int64_t spans, int64_t stride);
};
LAMINA_DECLARE_SIMD(StreamedAttentionRoutines)

struct CacheRoutines {
  // These take `count` lines of `depth` numbers. The numbers of a line are neighbours.
  void (*encode)(StridedMatrix<const float> numbers, int64_t count, int64_t depth, DType dtype,
                 void* lines);
  void (*decode)(const TypedMatrix& lines, int64_t first, int64_t count, int64_t depth,
                 float* numbers);
};
LAMINA_DECLARE_SIMD(CacheRoutines)

// The heads of one token, of which the first `pairs` pairs turn.
struct RotatedHeads {
  const float* in = nullptr;
  float* out = nullptr;  // It may be `in`.
  int64_t heads = 0;
  int64_t head_stride = 0;
  int64_t pairs = 0;
  const float* cosines = nullptr;
  const float* sines = nullptr;
  int64_t second_angles = 0;  // Where the tables have the entries for the second of each pair.
};

struct RotaryRoutines {
  void (*rotate_halves)(const RotatedHeads& heads);      // The pairs are i and i + pairs.
  void (*rotate_neighbours)(const RotatedHeads& heads);  // They are 2i and 2i + 1.
};
LAMINA_DECLARE_SIMD(RotaryRoutines)

}  // namespace lamina::cpu
