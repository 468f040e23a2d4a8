#include <optional>

#include "kernels/cpu/conv/winograd.h"
#include "kernels/cpu/conv/winograd_plain_inl.h"
#include "kernels/cpu/simd/vec_math.h"

LAMINA_SIMD_BEGIN
namespace {

// The transforms along one axis. Positions are in the order 0, the points in pairs, infinity.

LAMINA_INLINE void TransformLine(const Vec (&in)[4], Vec (&out)[4]) {
  out[0] = in[0] - in[2];
  out[1] = in[2] + in[1];
  out[2] = in[2] - in[1];
  out[3] = in[3] - in[1];
}

LAMINA_INLINE void RestoreLine(const Vec (&in)[4], Vec (&out)[2]) {
  out[0] = in[0] + (in[1] + in[2]);
  out[1] = in[3] + (in[1] - in[2]);
}

// The squares of the two points are 0.5 and 2.
LAMINA_INLINE void TransformLine(const Vec (&in)[6], Vec (&out)[6]) {
  const Vec inner_even = NegMulAdd(Splat(2), in[2], in[4]);
  const Vec inner_odd = NegMulAdd(Splat(2), in[1], in[3]);
  const Vec outer_even = NegMulAdd(Splat(0.5f), in[2], in[4]);
  const Vec outer_odd = NegMulAdd(Splat(0.5f), in[1], in[3]);
  out[0] = NegMulAdd(Splat(2.5f), in[2], in[0] + in[4]);
  out[1] = MulAdd(Splat(kWinogradInnerPoint), inner_odd, inner_even);
  out[2] = NegMulAdd(Splat(kWinogradInnerPoint), inner_odd, inner_even);
  out[3] = MulAdd(Splat(kWinogradOuterPoint), outer_odd, outer_even);
  out[4] = NegMulAdd(Splat(kWinogradOuterPoint), outer_odd, outer_even);
  out[5] = NegMulAdd(Splat(2.5f), in[3], in[1] + in[5]);
}

LAMINA_INLINE void RestoreLine(const Vec (&in)[6], Vec (&out)[4]) {
  const Vec inner_even = in[1] + in[2];
  const Vec inner_odd = (in[1] - in[2]) * Splat(kWinogradInnerPoint);
  const Vec outer_even = in[3] + in[4];
  const Vec outer_odd = (in[3] - in[4]) * Splat(kWinogradOuterPoint);
  out[0] = in[0] + inner_even + outer_even;
  out[1] = inner_odd + outer_odd;
  out[2] = MulAdd(Splat(0.5f), inner_even, outer_even + outer_even);
  out[3] = MulAdd(Splat(0.5f), inner_odd, MulAdd(Splat(2), outer_odd, in[5]));
}

// kWhole: the patch is inside the image, and its channels fill whole vectors.
template <int kPatch, bool kWhole>
void TransformPatchOf(const WinogradPatch& patch, float* transformed, int64_t pitch) {
  const TileWindow inside = patch.inside;
  const Pixels<const float> input = patch.input;
  const int64_t row_pitch = patch.row_pitch;
  const int64_t channels = patch.channels;
  const int64_t next_patch = (kPatch - 2) * input.pitch;  // It shares its first two columns.
  for (int64_t channel = 0; channel < channels; channel += kLanes) {
    Vec columns[kPatch][kPatch];
    const float* row = input.data + channel;
    LAMINA_UNROLL
    for (int y = 0; y < kPatch; ++y) {
      Vec line[kPatch];
      const bool has_row = kWhole || (y >= inside.rows.begin && y < inside.rows.end);
      const float* from = row;
      LAMINA_UNROLL
      for (int x = 0; x < kPatch; ++x) {
        line[x] = Zero();
        if (!kWhole && (!has_row || x < inside.columns.begin || x >= inside.columns.end)) continue;
        line[x] = kWhole ? Load(from) : LoadFirst(from, channels - channel);
        if (x >= 2) PrefetchToL1(from + next_patch);
        from += input.pitch;
      }
      if (has_row) row += row_pitch;
      Vec across[kPatch];
      TransformLine(line, across);
      LAMINA_UNROLL
      for (int x = 0; x < kPatch; ++x) columns[x][y] = across[x];
    }
    float* to = transformed + channel;
    LAMINA_UNROLL
    for (int x = 0; x < kPatch; ++x) {
      Vec down[kPatch];
      TransformLine(columns[x], down);
      LAMINA_UNROLL
      for (int y = 0; y < kPatch; ++y, to += pitch) Store(down[y], to);
    }
  }
}

template <int kPatch>
void TransformPatch(const WinogradPatch& patch, float* transformed, int64_t pitch) {
  const bool whole = patch.inside.rows.size() == kPatch && patch.inside.columns.size() == kPatch &&
                     patch.channels % kLanes == 0;
  if (whole) return TransformPatchOf<kPatch, true>(patch, transformed, pitch);
  TransformPatchOf<kPatch, false>(patch, transformed, pitch);
}

// Below this size, the rounding that a tile's outputs share is at most about 0.001.
constexpr float kLargestUncheckedSum = 1024;

// Every position enters the first or the last row of a half-restored tile.
template <int kPatch>
LAMINA_INLINE Vec SquaredSize(const Vec (&first)[kPatch], const Vec (&last)[kPatch],
                              int64_t lanes) {
  Vec squares[2] = {Zero(), Zero()};
  LAMINA_UNROLL
  for (int x = 0; x < kPatch; ++x) {
    squares[0] = MulAdd(first[x], first[x], squares[0]);
    squares[1] = MulAdd(last[x], last[x], squares[1]);
  }
  return Select(FirstLanes(lanes), squares[0] + squares[1], Zero());
}

template <int kSide>
void FinishWinogradTile(const float* transformed, int64_t pitch, const WinogradTile& whole_tile,
                        FunctionRef<WinogradSources()> sources) {
  constexpr int kPatch = kSide + 2;
  const WinogradTile tile = whole_tile;  // A copy, which stores cannot alias.
  const bool clips = tile.activation.kind == ActivationKind::kClip;
  const Vec low = Splat(tile.activation.alpha);
  const Vec high = Splat(tile.activation.beta);
  std::optional<bool> is_steep;
  for (int64_t channel = 0; channel < tile.channels; channel += kLanes) {
    const int64_t lanes = tile.channels - channel;
    Vec rows[kSide][kPatch];
    const float* from = transformed + channel;
    LAMINA_UNROLL
    for (int x = 0; x < kPatch; ++x) {
      Vec line[kPatch];
      LAMINA_UNROLL
      for (int y = 0; y < kPatch; ++y, from += pitch) line[y] = Load(from);
      Vec down[kSide];
      RestoreLine(line, down);
      LAMINA_UNROLL
      for (int y = 0; y < kSide; ++y) rows[y][x] = down[y];
    }
    const Vec size = SquaredSize(rows[0], rows[kSide - 1], lanes);
    const Vec unchecked = Splat(kLargestUncheckedSum * kLargestUncheckedSum);
    if (AnyLane(Less(unchecked, size)) || AnyLane(IsNan(size))) [[unlikely]] {
      if (!is_steep) is_steep = IsSteep(sources().patch, whole_tile);
      // The transforms spread a NaN or an infinity, and squares overflow long before they can.
      if (*is_steep || AnyLane(IsNan(size * Zero()))) {
        FinishTermByTerm(kSide, sources(), whole_tile, channel);
        continue;
      }
    }
    const Vec bias = tile.bias != nullptr ? LoadFirst(tile.bias + channel, lanes) : Zero();
    LAMINA_UNROLL
    for (int y = 0; y < kSide; ++y) {
      if (y >= tile.rows) break;
      Vec across[kSide];
      RestoreLine(rows[y], across);
      LAMINA_UNROLL
      for (int x = 0; x < kSide; ++x) {
        if (x >= tile.columns) break;
        const int64_t pixel = y * tile.image_width + x;
        if (tile.prefetches) PrefetchToL1(tile.output.at(pixel + kSide) + channel);
        Vec value = across[x] + bias;
        if (tile.residual.data != nullptr)
          value += LoadFirst(tile.residual.at(pixel) + channel, lanes);
        StoreFirst(clips ? Clip(value, low, high) : value, tile.output.at(pixel) + channel, lanes);
      }
    }
  }
  if (clips || tile.activation.kind == ActivationKind::kNone) return;
  for (int64_t y = 0; y < tile.rows; ++y) {
    float* row = tile.output.at(y * tile.image_width);
    Activate(tile.activation, row, row, tile.channels, tile.columns, tile.output.pitch);
  }
}

}  // namespace

const WinogradRoutines kWinogradRoutines = {.side2 = {TransformPatch<4>, FinishWinogradTile<2>},
                                            .side4 = {TransformPatch<6>, FinishWinogradTile<4>}};

LAMINA_SIMD_END
