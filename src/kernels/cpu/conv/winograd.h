#pragma once

#include "kernels/cpu/conv/image_operands.h"
#include "kernels/cpu/simd/dispatch.h"

// Winograd's method for 3x3 convolutions with stride 1. It computes the output in square tiles of
// side 2 or 4, each from an input patch that is 2 larger. Patches and filters are transformed so
// that every position in the patch becomes an independent product over the channels. That takes 4
// or 2.25 multiplications per output in place of 9, for weights 1.8 or 4 times as large.
namespace lamina::cpu {

extern const Variant kWinograd2Conv;
extern const Variant kWinograd4Conv;

// Tiles of side 4 interpolate at 0, infinity, and plus and minus these two. They round several
// times less than the usual 1 and 2, and need no more arithmetic.
inline constexpr float kWinogradInnerPoint = 0.70710678f;
inline constexpr float kWinogradOuterPoint = 1.41421356f;

// The part of a patch or a tile that lies inside its image.
struct TileWindow {
  Span rows;
  Span columns;
};

struct WinogradPatch {
  Pixels<const float> input;  // At the first pixel of `inside`.
  int64_t row_pitch = 0;
  TileWindow inside;
  int64_t channels = 0;
};

struct WinogradTile {
  Pixels<float> output;  // At the tile's first pixel, and the first channel to compute.
  Pixels<const float> residual;
  int64_t image_width = 0;
  int64_t rows = 0;  // Those inside the image.
  int64_t columns = 0;
  int64_t channels = 0;
  const float* bias = nullptr;
  Activation activation;
  bool prefetches = false;  // The next tile's output, which hardware does not foresee.
};

// What a tile was computed from, should it have to be computed again term by term.
struct WinogradSources {
  WinogradPatch patch;
  const float* weights = nullptr;  // Transformed and packed.
  PackedLayout layout;             // Of one position.
  int64_t first_channel = 0;
};

// A transformed patch has one run of channels per position. The runs start `pitch` floats apart,
// and have room for whole vectors.
struct WinogradTransforms {
  void (*transform_patch)(const WinogradPatch& patch, float* transformed, int64_t pitch);
  void (*finish_tile)(const float* transformed, int64_t pitch, const WinogradTile& tile,
                      FunctionRef<WinogradSources()> sources);
};

struct WinogradRoutines {
  WinogradTransforms side2;
  WinogradTransforms side4;
};
LAMINA_DECLARE_SIMD(WinogradRoutines)

}  // namespace lamina::cpu
