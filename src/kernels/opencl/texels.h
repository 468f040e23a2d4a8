#pragma once

#include <span>

#include "base/tensor/tensor_view.h"

// How float32 tensors lie in RGBA images. Lanes past the last channel always hold zero, so that
// kernels can work on whole texels.
namespace lamina::opencl {

inline constexpr int64_t kLanes = 4;

// An activation is a grid of pixels, each a run of texels along its last axis. An image
// [N, H, W, C] has N·H rows of W pixels, and any other tensor has one pixel in a row.
struct PixelGrid {
  int64_t rows = 1;
  int64_t columns = 1;
  int64_t channels = 1;

  static PixelGrid Of(const Shape& shape);  // Unknown dimensions count as 1.

  int64_t texels() const { return CeilDiv(channels, kLanes); }  // In one pixel.
  int64_t pixels() const { return CheckedMul(rows, columns); }
  int64_t width() const { return CheckedMul(columns, texels()); }
  // As the scope global.texture-nhwc takes it.
  Shape Blocked() const { return {rows, 1, columns, texels(), kLanes}; }
};

// Weights [O, I, ...] have a row for every four output channels, which are a texel's lanes. The
// row lists the input channels of each tap in turn. This is for the scope global.texture-weight.
Shape BlockedWeights(const Shape& weights);

// `texels` are float32 or float16, for the whole blocked shape.
void PackActivation(const TensorView& tensor, DType storage, void* texels);
void UnpackActivation(const void* texels, DType storage, const TensorView& tensor);
void PackWeights(const TensorView& weights, DType storage, void* texels);

}  // namespace lamina::opencl
