#pragma once

// The way out of Winograd's method, for a tile that holds a NaN, an infinity or an outlier. The
// filters are read back out of their transforms, so a program needs no second copy of them.

#include "kernels/cpu/conv/winograd.h"
#include "kernels/cpu/simd/vec.h"

LAMINA_SIMD_BEGIN

// Whether some output's window holds far less than the patch does, as beside a fill of -1e9. The
// rounding of the largest input would then swamp that output.
__attribute__((noinline)) inline bool IsSteep(const WinogradPatch& patch,
                                              const WinogradTile& tile) {
  constexpr float kSteepRatio = 256;
  const Span rows = patch.inside.rows;
  const Span columns = patch.inside.columns;
  float sizes[6][6] = {};
  float largest = 0;
  for (int64_t y = rows.begin; y < rows.end; ++y) {
    const float* pixel = patch.input.data + (y - rows.begin) * patch.row_pitch;
    for (int64_t x = columns.begin; x < columns.end; ++x, pixel += patch.input.pitch) {
      Vec size = Zero();
      for (int64_t channel = 0; channel < patch.channels; channel += kLanes) {
        size = Max(size, Abs(LoadFirst(pixel + channel, patch.channels - channel)));
      }
      sizes[y][x] = MaxOfLanes(size);
      largest = std::max(largest, sizes[y][x]);
    }
  }
  for (int64_t y = 0; y < tile.rows; ++y) {
    for (int64_t x = 0; x < tile.columns; ++x) {
      float window = 0;
      for (int tap = 0; tap < 9; ++tap) window = std::max(window, sizes[y + tap / 3][x + tap % 3]);
      if (window * kSteepRatio < largest) return true;
    }
  }
  return false;
}

// Undoes TransformTaps, from its first three results and its last.
LAMINA_INLINE void RestoreTaps(int side, const Vec (&values)[4], Vec (&taps)[3]) {
  taps[0] = values[0];
  taps[1] = (values[1] - values[2]) * Splat(side == 2 ? 1 : -0.75f / kWinogradInnerPoint);
  taps[2] = values[3];
}

// `transformed` is at position 0. The filter is [x][y].
LAMINA_INLINE void RestoreFilter(int side, const float* transformed, int64_t position_pitch,
                                 Vec (&filter)[3][3]) {
  const int used[4] = {0, 1, 2, side + 1};
  Vec across[3][4];
  for (int x = 0; x < 4; ++x) {
    Vec column[4];
    for (int y = 0; y < 4; ++y) {
      column[y] = Load(transformed + (used[x] * (side + 2) + used[y]) * position_pitch);
    }
    Vec taps[3];
    RestoreTaps(side, column, taps);
    for (int y = 0; y < 3; ++y) across[y][x] = taps[y];
  }
  Vec largest = Zero();
  for (int y = 0; y < 3; ++y) {
    Vec taps[3];
    RestoreTaps(side, across[y], taps);
    for (int x = 0; x < 3; ++x) {
      filter[x][y] = taps[x];
      largest = Max(largest, Abs(taps[x]));
    }
  }
  // Corners come back exactly, and the rest to rounding. A zero must be one again, since it makes a
  // NaN of an infinity.
  const Vec noise = largest * Splat(0x1p-20f);
  for (int x = 0; x < 3; ++x) {
    for (int y = 0; y < 3; ++y) {
      if (x != 1 && y != 1) continue;
      filter[x][y] = Select(Less(Abs(filter[x][y]), noise), Zero(), filter[x][y]);
    }
  }
}

LAMINA_INLINE void AddTerms(const WinogradPatch& patch, int64_t input, const Vec (&filter)[3][3],
                            const WinogradTile& tile, Vec (&sums)[4][4]) {
  const Span rows = patch.inside.rows;
  const Span columns = patch.inside.columns;
  for (int64_t y = 0; y < tile.rows; ++y) {
    for (int64_t x = 0; x < tile.columns; ++x) {
      Vec sum = Zero();
      for (int64_t row = std::max(y, rows.begin); row < std::min(y + 3, rows.end); ++row) {
        const float* line = patch.input.data + (row - rows.begin) * patch.row_pitch + input;
        for (int64_t at = std::max(x, columns.begin); at < std::min(x + 3, columns.end); ++at) {
          sum = MulAdd(Splat(line[(at - columns.begin) * patch.input.pitch]),
                       filter[at - x][row - y], sum);
        }
      }
      sums[y][x] += sum;
    }
  }
}

// Writes one vector of a tile's channels, with every activation but a clip left to do.
__attribute__((noinline)) inline void FinishTermByTerm(int side, const WinogradSources& sources,
                                                       const WinogradTile& tile, int64_t channel) {
  const PackedLayout& layout = sources.layout;
  const int64_t column = sources.first_channel + channel;
  const int64_t lane = column % kPanelColumns;
  Vec sums[4][4];
  for (auto& row : sums) std::fill_n(row, 4, Zero());
  for (int64_t first = 0; first < layout.depth; first += layout.SliceRows(first)) {
    const int64_t inputs = layout.SliceRows(first);
    const float* panel =
        sources.weights + first * layout.padded_columns() + (column - lane) * inputs;
    for (int64_t input = 0; input < inputs; ++input) {
      Vec filter[3][3];
      RestoreFilter(side, panel + input * kPanelColumns + lane, layout.floats(), filter);
      AddTerms(sources.patch, first + input, filter, tile, sums);
    }
  }

  const int64_t lanes = tile.channels - channel;
  for (int64_t y = 0; y < tile.rows; ++y) {
    for (int64_t x = 0; x < tile.columns; ++x) {
      const int64_t pixel = y * tile.image_width + x;
      Vec value = sums[y][x];
      if (tile.bias != nullptr) value += LoadFirst(tile.bias + channel, lanes);
      if (tile.residual.data != nullptr)
        value += LoadFirst(tile.residual.at(pixel) + channel, lanes);
      if (tile.activation.kind == ActivationKind::kClip) {
        value = Clip(value, Splat(tile.activation.alpha), Splat(tile.activation.beta));
      }
      StoreFirst(value, tile.output.at(pixel) + channel, lanes);
    }
  }
}

LAMINA_SIMD_END
