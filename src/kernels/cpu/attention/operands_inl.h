#pragma once

// How attention reads its caches and masks, for *_simd.cc files.

#include <bit>
#include <cmath>
#include <cstring>

#include "kernels/cpu/attention/routines.h"
#include "kernels/cpu/narrow/codes_inl.h"
#include "kernels/cpu/reduction/softmax_inl.h"
#include "ops/forms/cache.h"

LAMINA_SIMD_BEGIN

static_assert(kCacheBlock % kLanes == 0, "a vector of codes has one scale");

// Up to `count` numbers of a line of `depth`, from `column`, which is a multiple of kLanes.
template <typename Code>
LAMINA_INLINE Vec LoadCached(const Code* line, int64_t depth, int64_t column, int64_t count) {
  if constexpr (std::is_same_v<Code, float>) {
    return LoadUpTo(line + column, count);
  } else {
    const Vec codes =
        count >= kLanes ? LoadCodes(line + column) : LoadFirstCodes(line + column, count);
    if constexpr (std::is_same_v<Code, HalfBits>) return codes;
    float scale = 0;
    std::memcpy(&scale, line + depth + static_cast<size_t>(column) / kCacheBlock * sizeof(scale),
                sizeof(scale));
    return codes * Splat(scale);
  }
}

template <typename Body>
LAMINA_INLINE void DispatchCacheCode(DType dtype, const Body& body) {
  if (dtype == DType::kFloat16) return body(HalfBits{});
  dtype == DType::kInt8 ? body(int8_t{}) : body(float{});
}

// CacheRoutines::decode.
void DecodeCacheLines(const TypedMatrix& lines, int64_t first, int64_t count, int64_t depth,
                      float* numbers);

// A scale goes into the queries, which are fewer than the scores, unless it could make one
// overflow.
inline bool ScalesQueries(const AttentionBlock& block) { return std::abs(block.rules.scale) <= 1; }

inline void ScaleRun(float* values, int64_t count, float factor) {
  MapFloats(values, values, count, [factor](Vec x) { return x * Splat(factor); });
}

// From products to scores, but for the masks.
inline void ScaleAndCapScores(const AttentionBlock& block, float* scores, int64_t count) {
  if (!ScalesQueries(block)) ScaleRun(scores, count, block.rules.scale);
  if (block.rules.softcap > 0) {
    const Vec cap = Splat(block.rules.softcap);
    MapFloats(scores, scores, count, [cap](Vec score) { return cap * Tanh(score / cap); });
  }
}

// One query's entries for up to `count` keys. Truths are 0 or more.
LAMINA_INLINE Vec LoadMaskRun(const TypedMatrix& mask, int64_t query, int64_t key, int64_t count) {
  if (mask.dtype == DType::kBool) {
    const uint8_t* truths = mask.As<uint8_t>().At(query, key);
    return mask.strides.column == 0 ? Splat(*truths) : LoadFirstCodes(truths, count);
  }
  const float* entries = mask.As<float>().At(query, key);
  return mask.strides.column == 0 ? Splat(*entries) : LoadUpTo(entries, count);
}

LAMINA_INLINE Vec FillScores(const AttentionBlock& block, Vec truths, Vec scores) {
  const Mask is_false = Equal(truths, Zero());
  const Vec fill = Splat(block.rules.fill);
  return block.rules.fills_where ? Select(is_false, scores, fill) : Select(is_false, fill, scores);
}

LAMINA_INLINE Vec AddMaskToScores(const TypedMatrix& mask, Vec entries, Vec scores) {
  if (mask.dtype != DType::kBool) return scores + entries;
  return scores + Select(Equal(entries, Zero()), Splat(-INFINITY), Zero());
}

// It keeps the sum of the weights below 1, so that large values do not overflow.
inline float WeightShrink(int64_t keys) {
  return 1 / static_cast<float>(std::bit_ceil(static_cast<uint64_t>(keys)));
}

// The result for weights of zero, which is NaN where a value is infinite.
inline float WeighByZeros(const AttentionBlock& block, int64_t column) {
  const KeyRange keys = block.VisibleKeys();
  const TensorView values = {block.value.dtype, {}, const_cast<void*>(block.value.data)};
  const MatrixStrides strides = block.value.strides;
  double sum = 0;
  for (int64_t key = keys.begin; key < keys.end; ++key) {
    sum += 0 * ReadCached(values, key * strides.row, block.value_depth, column * strides.column);
  }
  return static_cast<float>(sum);
}

inline void WriteZeros(const AttentionBlock& block) {
  for (int64_t query = 0; query < block.queries; ++query) {
    for (int64_t column = 0; column < block.value_depth; ++column) *block.out.At(query, column) = 0;
  }
}

LAMINA_SIMD_END
