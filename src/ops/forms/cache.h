#pragma once

// How a cache stores its numbers. A line is a run of the last axis. In float32 and float16 it holds
// just the numbers. In int8 it holds a code for each, and then the bytes of a float32 scale for
// each block of codes, so that one large channel spoils only its own block.

#include <optional>

#include "ops/operands.h"

namespace lamina {

inline constexpr TypeSet kCacheTypes = {DType::kFloat32, DType::kFloat16, DType::kInt8};
inline constexpr int64_t kCacheBlock = 32;
inline constexpr float kLargestCacheCode = 127;

// The elements of a line that holds `depth` numbers, and the reverse. Either may be unknown.
int64_t CacheWidth(DType dtype, int64_t depth);
int64_t CacheDepth(DType dtype, int64_t width);

// A number of the line that starts at element `line`.
double ReadCached(const TensorView& cache, int64_t line, int64_t depth, int64_t column);

// The lines that lamina.CacheWrite or lamina.CacheRead moves: in each of `outer` parts of the
// cache, those from `first` on.
struct CacheLines {
  static CacheLines OfRead(const Operation& op);

  int64_t Start(int64_t part, int64_t line) const {
    return (part * capacity + first + line) * width;
  }

  int64_t outer = 0;
  int64_t capacity = 0;
  int64_t first = 0;
  int64_t count = 0;
  int64_t depth = 0;
  int64_t width = 0;
};

// Where a lamina.CacheWrite puts its rows, which end at a length that only its data gives.
class WrittenLines {
 public:
  explicit WrittenLines(const Operation& op);

  // Reads the length, and throws if it does not fit.
  CacheLines Place(const Operation& op) const;

 private:
  int64_t rows_;
  int64_t most_rows_;
  bool is_whole_;
  CacheLines first_row_;
};

// The rows of a lamina.CacheWrite, in the cache's order of axes.
struct WrittenRows {
  explicit WrittenRows(const Operation& op);

  // Where a line starts. They are counted over all parts.
  int64_t Start(int64_t line) const;

  Shape shape;
  Shape strides;      // Only for a static shape.
  int line_axes = 0;  // The first axes, which count the lines.
};

}  // namespace lamina
