#include <limits>

#include "kernels/cpu/attention/operands_inl.h"

LAMINA_SIMD_BEGIN
namespace {

// Loops of a constant length become vector code.
void EncodeHalfLine(const float* numbers, int64_t depth, HalfBits* line) {
  int64_t column = 0;
  for (; column + kLanes <= depth; column += kLanes) {
    for (int lane = 0; lane < kLanes; ++lane)
      line[column + lane] = NarrowToHalf(numbers[column + lane]);
  }
  for (; column < depth; ++column) line[column] = NarrowToHalf(numbers[column]);
}

// Gives the scale.
float EncodeByteBlock(const float* numbers, int64_t count, int8_t* codes) {
  constexpr int kVectors = kCacheBlock / kLanes;
  Vec parts[kVectors];
  Vec largest = Zero();
  Vec nan_unless_finite = Zero();
  for (int part = 0; part < kVectors; ++part) {
    const int64_t left = count - int64_t{part} * kLanes;
    parts[part] = left > 0 ? LoadUpTo(numbers + int64_t{part} * kLanes, left) : Zero();
    largest = Max(largest, Abs(parts[part]));
    nan_unless_finite += parts[part] * Zero();
  }
  const float scale = AnyLane(IsNan(nan_unless_finite)) ? std::numeric_limits<float>::quiet_NaN()
                                                        : MaxOfLanes(largest) / kLargestCacheCode;
  float rounded[kCacheBlock] = {};
  for (int part = 0; part < kVectors && scale > 0; ++part) {
    Store(Clip(Round(parts[part] / Splat(scale)), Splat(-kLargestCacheCode),
               Splat(kLargestCacheCode)),
          rounded + int64_t{part} * kLanes);
  }
  int8_t block[kCacheBlock];
  for (int index = 0; index < kCacheBlock; ++index)
    block[index] = static_cast<int8_t>(rounded[index]);
  std::memcpy(codes, block, count);
  return scale;
}

void EncodeByteLine(const float* numbers, int64_t depth, int8_t* line) {
  int8_t* scales = line + depth;
  for (int64_t column = 0; column < depth; column += kCacheBlock, scales += sizeof(float)) {
    const float scale =
        EncodeByteBlock(numbers + column, std::min(kCacheBlock, depth - column), line + column);
    std::memcpy(scales, &scale, sizeof(scale));
  }
}

void EncodeCacheLines(StridedMatrix<const float> numbers, int64_t count, int64_t depth, DType dtype,
                      void* lines) {
  const int64_t width = CacheWidth(dtype, depth);
  for (int64_t line = 0; line < count; ++line) {
    const float* from = numbers.At(line, 0);
    if (dtype == DType::kFloat16) {
      EncodeHalfLine(from, depth, static_cast<HalfBits*>(lines) + line * width);
    } else if (dtype == DType::kInt8) {
      EncodeByteLine(from, depth, static_cast<int8_t*>(lines) + line * width);
    } else {
      std::copy_n(from, depth, static_cast<float*>(lines) + line * width);
    }
  }
}

}  // namespace

void DecodeCacheLines(const TypedMatrix& lines, int64_t first, int64_t count, int64_t depth,
                      float* numbers) {
  DispatchCacheCode(lines.dtype, [&]<typename Code>(Code) {
    for (int64_t line = 0; line < count; ++line) {
      const Code* from = lines.As<Code>().At(first + line, 0);
      float* to = numbers + line * depth;
      ForEachVector(depth, [=](int64_t column, int64_t lanes) LAMINA_INLINE_LAMBDA {
        StoreUpTo(LoadCached(from, depth, column, lanes), to + column, lanes);
      });
    }
  });
}

const CacheRoutines kCacheRoutines = {.encode = EncodeCacheLines, .decode = DecodeCacheLines};

LAMINA_SIMD_END
