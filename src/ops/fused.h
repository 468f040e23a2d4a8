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
inline constexpr std::string_view kAttention = "lamina.Attention";
enum AttentionInput { kQuery, kKey, kValue, kMask };
enum class ZeroedRows : uint8_t {
  kNone = 0,
  kEveryNan = 1,  // As after Where(IsNaN(p), 0, p).
  kMasked = 2,    // Those whose scores are all -infinity.
};

// A chain of elementwise steps over broadcast inputs, in one pass: see ops/elementwise_program.h.
inline constexpr std::string_view kElementwise = "lamina.Elementwise";

}  // namespace lamina::fused
