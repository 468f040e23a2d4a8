#include <cstring>

#include "kernels/cpu/movement/float_copy_inl.h"

LAMINA_SIMD_BEGIN
namespace {

template <int kColumns>
void CopyShortFloatRows(const float* from, int64_t from_pitch, float* to, int64_t to_pitch,
                        int64_t rows) {
  for (int64_t row = 0; row < rows; ++row) {
    std::memcpy(to + row * to_pitch, from + row * from_pitch, kColumns * sizeof(float));
  }
}

void CopyFloatRows(const float* from, int64_t from_pitch, float* to, int64_t to_pitch, int64_t rows,
                   int64_t columns) {
  // Detectors cut and join points and boxes, for which one plain move beats a masked vector.
  if (columns == 2) return CopyShortFloatRows<2>(from, from_pitch, to, to_pitch, rows);
  if (columns == 4) return CopyShortFloatRows<4>(from, from_pitch, to, to_pitch, rows);
  for (int64_t row = 0; row < rows; ++row) {
    MapFloats(from + row * from_pitch, to + row * to_pitch, columns, [](Vec x) { return x; });
  }
}

void FillFloatRows(const float* from, int64_t from_pitch, float* to, int64_t to_pitch, int64_t rows,
                   int64_t columns) {
  for (int64_t row = 0; row < rows; ++row, to += to_pitch) {
    const Vec value = Splat(from[row * from_pitch]);
    int64_t column = 0;
    for (; column + kLanes <= columns; column += kLanes) Store(value, to + column);
    if (column < columns) StoreFirst(value, to + column, columns - column);
  }
}

void CopyFloatsOneByOne(const float* from, MatrixStrides from_strides, float* to,
                        MatrixStrides to_strides, int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; ++row) {
    const float* source = from + row * from_strides.row;
    float* target = to + row * to_strides.row;
    for (int64_t column = 0; column < columns; ++column) {
      target[column * to_strides.column] = source[column * from_strides.column];
    }
  }
}

// The source has `rows` runs of `columns`, both at most kLanes.
LAMINA_INLINE void TransposeFloatTile(const float* from, int64_t from_pitch, float* to,
                                      int64_t to_pitch, int64_t rows, int64_t columns) {
  Vec tile[kLanes];
  LAMINA_UNROLL
  for (int row = 0; row < kLanes; ++row) {
    if (row >= rows) {
      tile[row] = Zero();
    } else {
      const float* source = from + row * from_pitch;
      tile[row] = columns == kLanes ? Load(source) : LoadFirst(source, columns);
    }
  }
  Transpose(tile);
  LAMINA_UNROLL
  for (int column = 0; column < kLanes; ++column) {
    if (column >= columns) break;
    if (rows == kLanes) {
      Store(tile[column], to + column * to_pitch);
    } else {
      StoreFirst(tile[column], to + column * to_pitch, rows);
    }
  }
}

// Images and boxes have two to four channels, which would leave a square tile mostly empty. These
// two handle whole vectors of such pixels, and return how many pixels they did.
#if defined(LAMINA_SIMD_PORTABLE)
int64_t InterleavePlanes(const float*, int64_t, float*, int64_t, int64_t) { return 0; }
int64_t SeparatePlanes(const float*, float*, int64_t, int64_t, int64_t) { return 0; }
#else
int64_t InterleavePlanes(const float* planes, int64_t pitch, float* pixels, int64_t channels,
                         int64_t count) {
  int64_t done = 0;
  for (; done + kLanes <= count; done += kLanes) {
    const auto plane = [&](int channel) {
      return ToHighway(Load(planes + channel * pitch + done));
    };
    float* to = pixels + done * channels;
    if (channels == 2) hn::StoreInterleaved2(plane(0), plane(1), FloatTag(), to);
    if (channels == 3) hn::StoreInterleaved3(plane(0), plane(1), plane(2), FloatTag(), to);
    if (channels == 4)
      hn::StoreInterleaved4(plane(0), plane(1), plane(2), plane(3), FloatTag(), to);
  }
  return done;
}

int64_t SeparatePlanes(const float* pixels, float* planes, int64_t pitch, int64_t channels,
                       int64_t count) {
  int64_t done = 0;
  for (; done + kLanes <= count; done += kLanes) {
    const float* from = pixels + done * channels;
    hn::Vec<FloatTag> parts[4] = {};
    if (channels == 2) hn::LoadInterleaved2(FloatTag(), from, parts[0], parts[1]);
    if (channels == 3) hn::LoadInterleaved3(FloatTag(), from, parts[0], parts[1], parts[2]);
    if (channels == 4)
      hn::LoadInterleaved4(FloatTag(), from, parts[0], parts[1], parts[2], parts[3]);
    LAMINA_UNROLL
    for (int channel = 0; channel < 4; ++channel) {
      if (channel < channels) Store(parts[channel].raw, planes + channel * pitch + done);
    }
  }
  return done;
}
#endif

// to[column * to_pitch + row] = from[row * from_pitch + column]
void TransposeFloats(const float* from, int64_t from_pitch, float* to, int64_t to_pitch,
                     int64_t rows, int64_t columns) {
  constexpr int64_t kFewChannels = 4;
  if (rows <= kFewChannels && to_pitch == rows) {
    const int64_t done = InterleavePlanes(from, from_pitch, to, rows, columns);
    return CopyFloatsOneByOne(from + done, {from_pitch, 1}, to + done * rows, {1, rows}, rows,
                              columns - done);
  }
  if (columns <= kFewChannels && from_pitch == columns) {
    const int64_t done = SeparatePlanes(from, to, to_pitch, columns, rows);
    return CopyFloatsOneByOne(from + done * columns, {1, columns}, to + done, {to_pitch, 1},
                              columns, rows - done);
  }
  // Bands of the source keep the lines that neighbouring tiles share in the first-level cache.
  constexpr int64_t kBandRows = 64;
  for (int64_t band = 0; band < rows; band += kBandRows) {
    for (int64_t column = 0; column < columns; column += kLanes) {
      for (int64_t row = band; row < std::min(rows, band + kBandRows); row += kLanes) {
        const float* source = from + row * from_pitch + column;
        float* target = to + column * to_pitch + row;
        if (row + kLanes <= rows && column + kLanes <= columns) {
          TransposeFloatTile(source, from_pitch, target, to_pitch, kLanes, kLanes);
        } else {
          TransposeFloatTile(source, from_pitch, target, to_pitch,
                             std::min<int64_t>(kLanes, rows - row),
                             std::min<int64_t>(kLanes, columns - column));
        }
      }
    }
  }
}

}  // namespace

void CopyFloatMatrix(const float* from, MatrixStrides from_strides, float* to,
                     MatrixStrides to_strides, int64_t rows, int64_t columns) {
  if (rows > 1 && (columns == 1 || (to_strides.column != 1 && to_strides.row == 1))) {
    from_strides = from_strides.Swapped();
    to_strides = to_strides.Swapped();
    std::swap(rows, columns);
  }
  if (to_strides.column == 1) {
    if (from_strides.column == 1) {
      return CopyFloatRows(from, from_strides.row, to, to_strides.row, rows, columns);
    }
    if (from_strides.column == 0) {
      return FillFloatRows(from, from_strides.row, to, to_strides.row, rows, columns);
    }
    if (from_strides.row == 1 && rows > 1) {
      return TransposeFloats(from, from_strides.column, to, to_strides.row, columns, rows);
    }
  }
  CopyFloatsOneByOne(from, from_strides, to, to_strides, rows, columns);
}

const FloatCopyRoutines kFloatCopyRoutines = {.copy = CopyFloatMatrix};

LAMINA_SIMD_END
