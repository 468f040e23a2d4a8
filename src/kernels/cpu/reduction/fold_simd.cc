#include "kernels/cpu/reduction/fold_inl.h"
#include "kernels/cpu/reduction/routines.h"

LAMINA_SIMD_BEGIN
namespace {

struct MaxFold {
  static constexpr float kIdentity = -INFINITY;
  static LAMINA_INLINE Vec Take(Vec total, Vec x) { return MaxKeepingNan(total, x); }
  static LAMINA_INLINE Vec Merge(Vec a, Vec b) { return Take(a, b); }
  static LAMINA_INLINE float OfLanes(Vec total) {
    return AnyLane(IsNan(total)) ? NAN : MaxOfLanes(total);
  }
};

struct MinFold {
  static constexpr float kIdentity = INFINITY;
  static LAMINA_INLINE Vec Take(Vec total, Vec x) { return MinKeepingNan(total, x); }
  static LAMINA_INLINE Vec Merge(Vec a, Vec b) { return Take(a, b); }
  static LAMINA_INLINE float OfLanes(Vec total) {
    return AnyLane(IsNan(total)) ? NAN : MinOfLanes(total);
  }
};

template <typename Body>
void WithFold(FoldKind kind, const Body& body) {
  switch (kind) {
    case FoldKind::kSum:
      return body(SumFold());
    case FoldKind::kSumOfSquares:
      return body(SumOfSquaresFold());
    case FoldKind::kMax:
      return body(MaxFold());
    case FoldKind::kMin:
      return body(MinFold());
  }
}

void FoldRows(FoldKind kind, const float* in, int64_t rows, int64_t length, float* out) {
  WithFold(kind, [&]<typename Fold>(Fold) {
    for (int64_t row = 0; row < rows; ++row, in += length) {
      out[row] = FoldRun<Fold>(length, [&](int64_t index, int64_t count) LAMINA_INLINE_LAMBDA {
        return LoadUpTo(in + index, count);
      });
    }
  });
}

// Folds a band of rows into `out`, for kVectors vectors of columns; the last has `last` lanes.
template <typename Fold, int kVectors>
LAMINA_INLINE void FoldBand(const float* in, int64_t pitch, int64_t rows, int64_t last,
                            float* out) {
  Vec totals[kVectors];
  LAMINA_UNROLL
  for (int part = 0; part < kVectors; ++part) totals[part] = Splat(Fold::kIdentity);
  for (int64_t row = 0; row < rows; ++row, in += pitch) {
    LAMINA_UNROLL
    for (int part = 0; part < kVectors; ++part) {
      totals[part] = Fold::Take(totals[part],
                                LoadUpTo(in + part * kLanes, part + 1 < kVectors ? kLanes : last));
    }
  }
  LAMINA_UNROLL
  for (int part = 0; part < kVectors; ++part) {
    const int64_t count = part + 1 < kVectors ? kLanes : last;
    float* total = out + part * kLanes;
    StoreUpTo(Fold::Merge(LoadUpTo(total, count), totals[part]), total, count);
  }
}

void FoldColumns(FoldKind kind, const float* in, int64_t rows, int64_t columns, float* out) {
  // Bands read memory nearly in order, and sum in two levels, which lessens rounding error.
  constexpr int64_t kBandRows = 32;
  WithFold(kind, [&]<typename Fold>(Fold) {
    std::fill_n(out, columns, Fold::kIdentity);
    for (int64_t band = 0; band < rows; band += kBandRows) {
      const float* first = in + band * columns;
      const int64_t band_rows = std::min(kBandRows, rows - band);
      int64_t column = 0;
      for (; column + 4 * kLanes <= columns; column += 4 * kLanes) {
        FoldBand<Fold, 4>(first + column, columns, band_rows, kLanes, out + column);
      }
      for (; column < columns; column += kLanes) {
        FoldBand<Fold, 1>(first + column, columns, band_rows, columns - column, out + column);
      }
    }
  });
}

int64_t FindLargestOfRun(const float* in, int64_t length) {
  float largest = 0;
  FoldRows(FoldKind::kMax, in, 1, length, &largest);
  int64_t index = 0;
  if (!std::isnan(largest)) {
    while (index + kLanes < length && !AnyLane(Equal(Load(in + index), Splat(largest))))
      index += kLanes;
  }
  while (index + 1 < length && in[index] != largest && !std::isnan(in[index])) ++index;
  return index;
}

void FindLargest(const float* in, int64_t rows, int64_t columns, int64_t* out) {
  if (columns == 1) {
    *out = FindLargestOfRun(in, rows);
    return;
  }
  for (int64_t column = 0; column < columns; column += kLanes) {
    const int64_t count = std::min<int64_t>(kLanes, columns - column);
    Vec largest = LoadUpTo(in + column, count);
    Vec place = Zero();
    for (int64_t row = 1; row < rows; ++row) {
      const Vec value = LoadUpTo(in + row * columns + column, count);
      const Vec if_no_nan_yet =
          Select(LessEqual(value, largest), place, Splat(static_cast<float>(row)));
      place = Select(IsNan(largest), place, if_no_nan_yet);
      largest = MaxKeepingNan(largest, value);
    }
    float places[kLanes];
    Store(place, places);
    for (int64_t lane = 0; lane < count; ++lane)
      out[column + lane] = static_cast<int64_t>(places[lane]);
  }
}

void DivideFloats(float* values, int64_t count, float divisor) {
  MapFloats(values, values, count, [=](Vec x) { return x / Splat(divisor); });
}

}  // namespace

const FoldRoutines kFoldRoutines = {.fold_rows = FoldRows,
                                    .fold_columns = FoldColumns,
                                    .find_largest = FindLargest,
                                    .divide = DivideFloats};

LAMINA_SIMD_END
