#include "ops/forms/cache.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "ops/families/families.h"
#include "ops/forms/attention_layout.h"
#include "ops/fused.h"

namespace lamina {
namespace {

constexpr int64_t kCacheScaleBytes = sizeof(float);

// The axis of the rows. If that is the last, a line is one number.
int CacheAxis(const Operation& op) {
  RequireType(op, 0, kCacheTypes);
  const TensorView& cache = op.input(0);
  if (!cache.shape.is_static()) ThrowInvalid("a cache must have one fixed shape");
  const int axis = NormalizeAxis(op.attrs->Int("axis"), cache.rank());
  if (axis + 1 == cache.rank() && cache.dtype == DType::kInt8) {
    ThrowInvalid("the rows of a cache of int8 cannot lie along its last axis");
  }
  return axis;
}

// The numbers in `length` rows.
Shape ShapeOfCachedRows(const Operation& op, int64_t length) {
  const int axis = CacheAxis(op);
  Shape shape = op.input(0).shape;
  shape[shape.rank() - 1] = CacheDepth(op.input(0).dtype, shape.back());
  shape[axis] = length;
  return shape;
}

CacheLines LinesOfRows(const Operation& op, int64_t rows) {
  const Shape& shape = op.input(0).shape;
  const int axis = CacheAxis(op);
  const bool is_last = axis + 1 == shape.rank();
  const int64_t lines_per_row = is_last ? 1 : DimProduct(shape, axis + 1, shape.rank() - 1);
  const int64_t width = is_last ? 1 : shape.back();
  return {.outer = DimProduct(shape, 0, axis),
          .capacity = shape[axis] * lines_per_row,
          .count = rows * lines_per_row,
          .depth = CacheDepth(op.input(0).dtype, width),
          .width = width};
}

void CheckCacheLength(int64_t capacity, int64_t length) {
  if (length < 0 || length > capacity) {
    ThrowInvalid("a cache with room for {} rows cannot hold {}", capacity, length);
  }
}

void RequireCacheLength(const Operation& op, int input) {
  RequireType(op, input, {DType::kInt64});
  RequireOneElement(op, input);
}

void InferCacheWrite(const Operation& op) {
  RequireType(op, fused::kWrittenRows, {DType::kFloat32});
  RequireCacheLength(op, fused::kWrittenLength);
  op.attrs->Flag("whole");
  MergeShapes(WrittenRows(op).shape, ShapeOfCachedRows(op, kUnknownDim));
  InferLikeInput(op);
}

// A block with a NaN or an infinity gets the scale NaN.
void EncodeCacheBlock(const float* numbers, int64_t count, int8_t* codes, int8_t* scale_bytes) {
  float largest = 0;
  bool is_finite = true;
  for (int64_t index = 0; index < count; ++index) {
    largest = std::max(largest, std::abs(numbers[index]));
    is_finite = is_finite && std::isfinite(numbers[index]);
  }
  const float scale =
      is_finite ? largest / kLargestCacheCode : std::numeric_limits<float>::quiet_NaN();
  std::memcpy(scale_bytes, &scale, sizeof(scale));
  for (int64_t index = 0; index < count; ++index) {
    const float code = scale > 0 ? std::nearbyint(numbers[index] / scale) : 0;
    codes[index] = static_cast<int8_t>(std::clamp(code, -kLargestCacheCode, kLargestCacheCode));
  }
}

void EncodeCacheLine(const float* numbers, int64_t depth, const TensorView& cache, int64_t start) {
  if (cache.dtype != DType::kInt8) {
    for (int64_t column = 0; column < depth; ++column) {
      StoreFromDouble(cache.dtype, cache.data, start + column, numbers[column]);
    }
    return;
  }
  int8_t* line = cache.as<int8_t>() + start;
  for (int64_t column = 0; column < depth; column += kCacheBlock) {
    EncodeCacheBlock(numbers + column, std::min(kCacheBlock, depth - column), line + column,
                     line + depth + column / kCacheBlock * kCacheScaleBytes);
  }
}

void RunCacheWrite(const Operation& op, Workspace /*workspace*/) {
  const CacheLines lines = WrittenLines(op).Place(op);
  const WrittenRows rows(op);
  const TensorView& cache = op.output(0);
  std::memcpy(cache.data, op.input(0).data, cache.size_bytes());
  for (int64_t line = 0; line < lines.outer * lines.count; ++line) {
    EncodeCacheLine(op.input(fused::kWrittenRows).as<float>() + rows.Start(line), lines.depth,
                    cache, lines.Start(line / lines.count, line % lines.count));
  }
}

void InferCacheRead(const Operation& op) {
  RequireCacheLength(op, 1);
  const std::optional<int64_t> length = ReadInt(op, 1);
  if (length) CheckCacheLength(op.input(0).shape[CacheAxis(op)], *length);
  SetOutput(op, 0, DType::kFloat32, ShapeOfCachedRows(op, length.value_or(kUnknownDim)));
}

void RunCacheRead(const Operation& op, Workspace /*workspace*/) {
  const CacheLines lines = CacheLines::OfRead(op);
  auto* number = op.output(0).as<float>();
  for (int64_t line = 0; line < lines.outer * lines.count; ++line) {
    const int64_t start = lines.Start(line / lines.count, line % lines.count);
    for (int64_t column = 0; column < lines.depth; ++column) {
      *number++ = static_cast<float>(ReadCached(op.input(0), start, lines.depth, column));
    }
  }
}

std::optional<int64_t> TrafficOfLines(const Operation& op, const Shape& numbers) {
  const int64_t count = numbers.element_count();
  const DType dtype = op.input(0).dtype;
  const int64_t stored =
      count == 0 ? 0 : count / numbers.back() * CacheWidth(dtype, numbers.back());
  return ByteSize(DType::kFloat32, numbers) + stored * ElementSize(dtype);
}

constexpr OpDef kCacheOps[] = {
    {.name = fused::kCacheWrite,
     .inputs = {3, 3},
     .attributes = "axis perm whole",
     .infer = InferCacheWrite,
     .run = RunCacheWrite,
     .traffic_bytes =
         [](const Operation& op) { return TrafficOfLines(op, WrittenRows(op).shape); }},
    {.name = fused::kCacheRead,
     .inputs = {2, 2},
     .attributes = "axis",
     .infer = InferCacheRead,
     .shape_inputs = {1},
     .run = RunCacheRead,
     .traffic_bytes = [](const Operation& op) { return TrafficOfLines(op, op.output(0).shape); }},
};

}  // namespace

int64_t CacheWidth(DType dtype, int64_t depth) {
  if (dtype != DType::kInt8 || !IsKnown(depth)) return depth;
  return CheckedAdd(depth, CeilDiv(depth, kCacheBlock) * kCacheScaleBytes);
}

int64_t CacheDepth(DType dtype, int64_t width) {
  if (dtype != DType::kInt8) return width;
  if (!IsKnown(width)) return kUnknownDim;
  const int64_t depth = width - CeilDiv(width, kCacheBlock + kCacheScaleBytes) * kCacheScaleBytes;
  if (depth < 0 || CacheWidth(dtype, depth) != width) {
    ThrowInvalid("{} bytes are not a line of codes and their scales", width);
  }
  return depth;
}

double ReadCached(const TensorView& cache, int64_t line, int64_t depth, int64_t column) {
  const double number = cache.DoubleAt(line + column);
  if (cache.dtype != DType::kInt8) return number;
  float scale = 0;
  std::memcpy(&scale, cache.as<int8_t>() + line + depth + column / kCacheBlock * kCacheScaleBytes,
              sizeof(scale));
  return static_cast<float>(number) * scale;
}

WrittenLines::WrittenLines(const Operation& op)
    : rows_(WrittenRows(op).shape[CacheAxis(op)]),
      most_rows_(op.input(0).shape[CacheAxis(op)]),
      is_whole_(op.attrs->Flag("whole")),
      first_row_(LinesOfRows(op, 1)) {}

CacheLines WrittenLines::Place(const Operation& op) const {
  const int64_t length = op.input(fused::kWrittenLength).IntAt(0);
  CheckCacheLength(most_rows_, length);
  if (rows_ > length || (rows_ != length && is_whole_)) {
    ThrowInvalid("the model gives {} rows for a cache that is to hold {}", rows_, length);
  }
  CacheLines lines = first_row_;
  lines.first = (length - rows_) * first_row_.count;
  lines.count = rows_ * first_row_.count;
  return lines;
}

CacheLines CacheLines::OfRead(const Operation& op) {
  return LinesOfRows(op, op.output(0).shape[CacheAxis(op)]);
}

WrittenRows::WrittenRows(const Operation& op) : shape(op.input(fused::kWrittenRows).shape) {
  if (!shape.has_rank()) return;
  if (shape.is_static()) strides = DenseStrides(shape);
  const bool lines_are_numbers = CacheAxis(op) + 1 == op.input(0).rank();
  if (const std::span<const int64_t> permutation = op.attrs->Ints("perm"); !permutation.empty()) {
    const IntList axes = NormalizeAxes(permutation, shape.rank());
    if (axes.size() != shape.rank() || axes[axes.size() - 1] != shape.rank() - 1) {
      ThrowInvalid("perm must name every axis, and leave the last in its place");
    }
    if (shape.is_static()) strides = Permuted(strides, axes.span());
    shape = Permuted(shape, axes.span());
  }
  line_axes = lines_are_numbers ? shape.rank() : shape.rank() - 1;
}

int64_t WrittenRows::Start(int64_t line) const {
  int64_t start = 0;
  for (int axis = line_axes - 1; axis >= 0; --axis) {
    start += line % shape[axis] * strides[axis];
    line /= shape[axis];
  }
  return start;
}

Family<OpDef> CacheOps() { return kFamilyOf<kCacheOps>; }

}  // namespace lamina
