#pragma once

#include "kernels/cpu/movement/loop_nest.h"
#include "kernels/cpu/simd/dispatch.h"
#include "ops/fused.h"

namespace lamina::cpu {

template <typename Float>
struct StridedMatrix {
  Float* data = nullptr;
  MatrixStrides strides;

  Float* At(int64_t row, int64_t column) const {
    return data + row * strides.row + column * strides.column;
  }
};

// Some queries of one head, and all that they attend to.
struct AttentionBlock {
  StridedMatrix<const float> query;  // [queries, depth]
  StridedMatrix<const float> key;    // [keys, depth]
  StridedMatrix<const float> value;  // [keys, value_depth]
  StridedMatrix<const float> mask;   // [queries, keys]; its data may be null.
  StridedMatrix<float> out;          // [queries, value_depth]
  int64_t queries = 0;
  int64_t keys = 0;  // At least one.
  int64_t depth = 0;
  int64_t value_depth = 0;
  float scale = 1;
  fused::ZeroedRows zeroed = fused::ZeroedRows::kNone;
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
  // depth + value_depth + min(keys, kAttentionKeyBlock) floats.
  void (*attend)(const AttentionBlock& block, float* scratch);

  // For one query, where keys and values are each contiguous along one axis. The scratch space has
  // depth + value_depth + 2 * keys floats.
  void (*attend_one)(const AttentionBlock& block, float* scratch);
};
LAMINA_DECLARE_SIMD(AttentionRoutines)

}  // namespace lamina::cpu
