#pragma once

#include <cstdint>
#include <span>

#include "kernels/cpu/quantized/encoding.h"
#include "kernels/cpu/simd/dispatch.h"

// Exact sums of 8-bit products, a block at a time.
//
// Weights are packed in panels of 16 output channels. A panel starts with each channel's sum of
// weights, as int32, and goes on in lines of [16 channels][4 consecutive weights]. That is what the
// dot-product instructions of x86 and ARM read, and the other engines rearrange it in registers.
namespace lamina::cpu {

inline constexpr int kDotPanelColumns = 16;
inline constexpr int kDotLineBytes = 64;
inline constexpr int kDotBlockColumns = 64;
inline constexpr int kDotBlockRows = 48;  // A multiple of every tile's height; 12 KiB of sums.

// How an engine wants its activations. The words are the unsigned bytes, widened.
enum class DotFormat { kUnsignedBytes, kSignedBytes, kWords };

struct DotBlock {
  // kDotBlockRows addresses, of which those past `row_count` must also be readable.
  const uint8_t* const* rows = nullptr;
  int row_count = 0;
  // Each row is made of segments, at these byte offsets, of `lines` times four activations. There
  // is at least one of each.
  std::span<const int64_t> segments;
  int64_t lines = 0;
  const int8_t* panels = nullptr;
  int64_t panel_bytes = 0;
  int columns = 0;
  int32_t* sums = nullptr;  // [kDotBlockRows][kDotBlockColumns]
};

struct ByteWinogradRoutines;

struct DotEngine {
  DotFormat format = DotFormat::kUnsignedBytes;
  bool (*usable)() = nullptr;  // Null: wherever its instruction set is.
  void (*multiply)(const DotBlock& block) = nullptr;
  const ByteWinogradRoutines* winograd = nullptr;  // Null where it would be no faster.
};

// Where a block's results go, and how to take the zero points out of its sums.
struct DotResults {
  int64_t first_pixel = 0;
  int64_t first_channel = 0;
  int32_t zero_point = 0;              // Of the activations, in the engine's format.
  const uint32_t* row_sums = nullptr;  // Of activations less that, if the weights have zero points.
};

struct DotRoutines {
  std::span<const DotEngine> engines;  // Best first.
  // Copies `count` bytes, with the bits of `flip` inverted, as bytes or as words.
  void (*copy)(const uint8_t* from, int64_t count, uint8_t flip, bool widen, uint8_t* to);
  // Turns `count` bytes of each of some planes into pixels.
  void (*interleave)(const uint8_t* from, int64_t plane_bytes, int64_t planes, int64_t count,
                     uint8_t* to);
  void (*finish)(const DotBlock& block, const DotResults& results, const LayerFinish& finish);
};
LAMINA_DECLARE_SIMD(DotRoutines)

// Setting the environment variable LAMINA_NO_DOT_PRODUCT leaves out the engines that need an
// optional dot-product instruction.
bool MayUseEngine(bool (*usable)());
// The best engine that this machine can run with `isa` or less.
const DotEngine& ChooseDotEngine(Target isa);

// What DotEngine::usable asks.
bool HasAvx512Vnni();
bool HasAvxVnni();
bool HasArmDotProduct();
bool HasArmByteMatrices();

}  // namespace lamina::cpu
