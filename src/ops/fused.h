#pragma once

#include <cstdint>
#include <string_view>

// The operators that the compiler makes out of ONNX's, all in float32. They are defined beside
// the ONNX operators of their families; this file states what they mean. Inputs marked ? are
// optional. "Activation" stands for the attributes in ops/activation.h.
namespace lamina::fused {

// Y = activation(conv(X * input_scale, W) + B + residual), with one or two spatial axes.
// X is [N, H, W, C] or [N, W, C], and so is Y. W and B are as in ONNX. The residual has Y's shape,
// and input_scale (squeeze-and-excite) is [N, 1, 1, C]. Attributes: those of Conv; activation; and
// `planar_input`, which says that X is still channels-first, as a model's image input is.
inline constexpr std::string_view kConv = "lamina.Conv";
enum ConvInput { kConvX, kConvWeights, kConvBias, kConvResidual, kConvInputScale };

// Y = activation(ConvTranspose(X, W) + B?), channels-last, with ConvTranspose's attributes.
inline constexpr std::string_view kConvTranspose = "lamina.ConvTranspose";

// ONNX's MaxPool (without indices) and AveragePool, channels-last, with one or two spatial axes.
inline constexpr std::string_view kMaxPool = "lamina.MaxPool";
inline constexpr std::string_view kAveragePool = "lamina.AveragePool";

// Y = activation(alpha * A @ B + bias? + residual?), broadcast over leading axes like MatMul.
// A and B have rank 2 or more. The bias is [N], and the residual has Y's shape. Attributes:
// `alpha`; `transpose_a` and `transpose_b`, which swap an operand's last two axes; activation.
inline constexpr std::string_view kMatMul = "lamina.MatMul";
enum MatMulInput { kMatMulA, kMatMulB, kMatMulBias, kMatMulResidual };

// Y = normalise(X + residual?) * scale + bias?, over the last axis. The scale and bias are [C],
// and the residual has X's shape. Attributes: `epsilon`; `rms`, which leaves the mean in.
inline constexpr std::string_view kLayerNorm = "lamina.LayerNorm";
enum LayerNormInput { kNormX, kNormScale, kNormBias, kNormResidual };

// Y = softmax(scale * Q' @ transpose(K') + mask?) @ V', where the primed tensors are
// [batch, heads, length, depth]. Q' is Q transposed by the attribute `q_perm`, and likewise with
// `k_perm` and `v_perm`; Y is the result transposed by `y_perm`. Each is as Transpose's `perm`, and
// absent means none. Batch and heads broadcast among the three, and the mask broadcasts with the
// scores. `zero_masked_rows` is a ZeroedRows: the rows of the softmax that are zeros, and not NaN.
//
// The first release had only that. A runtime that has kCacheRead has the rest too:
//   group           Each head of K and V serves this many neighbouring heads of Q.
//   softcap         A scaled score s becomes softcap * tanh(s / softcap).
//   kFilled?        Bool, and broadcast like the mask. Where it equals `fills_where`, the attribute
//                   `fill` then replaces the score. The mask is added after that.
//   a bool mask     It adds 0 for true, and -infinity for false.
//   kSecondMask?    It is added after the first. With `cycles_mask`, its images repeat over the
//                   batch, as the masks of an image's windows do.
//   kKeyCounts?     Only this many keys exist, and masks need cover no more. K and V may be caches.
//   causal          Query i is at kFirstPositions? + i, and sees no later key. With `window`, it
//                   sees that many keys, its own included.
//   weighs_later    Later keys are still read, and weighed by zero, so that their NaNs spread.
// Counts and positions are int64, one for each image or one for all. A query that sees no key gives
// zeros.
inline constexpr std::string_view kAttention = "lamina.Attention";
enum AttentionInput {
  kQuery,
  kKey,
  kValue,
  kMask,
  kFilled,
  kSecondMask,
  kKeyCounts,
  kFirstPositions
};
inline constexpr AttentionInput kAttentionMasks[] = {kFilled, kMask, kSecondMask};  // As applied.
enum class ZeroedRows : uint8_t {
  kNone = 0,
  kEveryNan = 1,  // As after Where(IsNaN(p), 0, p).
  kMasked = 2,    // Those whose scores are all -infinity.
};

// Y = X * cosines + Concat(-second half of X, first half of X) * sines, along the last axis, which
// is rotary embedding as PyTorch spells it. X has four axes. The tables broadcast to its first
// three.
inline constexpr std::string_view kRotateHalves = "lamina.RotateHalves";

// A cache is a tensor with a fixed number of rows along `axis`, of which the first are filled.
// ops/forms/cache.h has its types. Lengths are int64, with one element.
//
// CacheWrite(cache, rows, length) is the cache with `rows`, transposed by `perm`, in the places
// that end at `length`. With `whole`, they must start at 0.
inline constexpr std::string_view kCacheWrite = "lamina.CacheWrite";
enum CacheWriteInput { kWrittenCache, kWrittenRows, kWrittenLength };
// CacheRead(cache, length) is the first `length` rows.
inline constexpr std::string_view kCacheRead = "lamina.CacheRead";

// NonMaxSuppression with a result of a fixed shape, int64 [images, classes, the limit]: the chosen
// boxes' indices, best first, and then -1. It takes all five inputs.
inline constexpr std::string_view kChooseBoxes = "lamina.ChooseBoxes";

// A chain of elementwise steps over broadcast inputs, in one pass: see ops/elementwise_program.h.
inline constexpr std::string_view kElementwise = "lamina.Elementwise";

}  // namespace lamina::fused
