#pragma once

#include <array>

#include "ops/op.h"

namespace lamina {

// How a convolution or pooling window moves along one spatial axis, with auto_pad and ceil_mode
// resolved. Output position o reads inputs o * stride - pad_begin + tap * dilation. Where `input`
// is unknown, so is `output`, and automatic pads read 0.
struct WindowAxis {
  int64_t input = 1;
  int64_t output = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_begin = 0;
  int64_t pad_end = 0;  // As declared: under ceil_mode the last window may reach further.

  int64_t extent() const { return (kernel - 1) * dilation + 1; }
  int64_t first_input(int64_t position) const { return position * stride - pad_begin; }
};

// A fused convolution or pooling operation, seen in two dimensions: with one spatial axis, the
// height is 1. For lamina.ConvTranspose the roles swap: input position i adds to outputs
// i * stride - pad_begin + tap * dilation.
struct ImageWindow {
  int64_t batch = 1;
  int64_t input_channels = 1;
  int64_t output_channels = 1;
  int64_t groups = 1;
  WindowAxis height;
  WindowAxis width;
};

// For any operation whose shape rule has accepted it, of lamina.Conv, lamina.ConvTranspose,
// lamina.MaxPool or lamina.AveragePool. Channels and kernel sizes are taken from the weights, so
// they are known even where the input's shape is not.
ImageWindow ReadImageWindow(const Operation& op);

}  // namespace lamina
