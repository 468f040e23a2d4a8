#pragma once

#include "base/function_ref.h"
#include "ops/forms/window.h"

// The geometry and the reference loop that float and integer convolutions share.
namespace lamina {

struct Convolution {
  int64_t batch = 0;
  int64_t input_channels = 0;
  int64_t output_channels = 0;
  int64_t groups = 1;
  Window window;  // Of rank 0 while the number of spatial axes is unknown.

  // These check that the shapes and attributes agree. W is as in ONNX.
  static Convolution Read(const Attributes& attributes, const ImageShape& x, const Shape& w);
  static Convolution ReadTransposed(const Attributes& attributes, const ImageShape& x,
                                    const Shape& w);

  ImageShape output() const { return {batch, output_channels, OutputSizes()}; }
  // The products that make one output.
  int64_t depth() const {
    return CheckedMul(input_channels / groups, window.Count(&WindowAxis::kernel));
  }
  int64_t workspace_bytes() const { return Workspace::BytesFor<double>(depth()); }
  double flops() const {
    return 2.0 * output().ToShape(ChannelOrder::kFirst).element_count() * depth();
  }

 private:
  Shape OutputSizes() const {
    return window.rank > 0 ? window.Sizes(&WindowAxis::output) : Shape::UnknownRank();
  }
};

// The fused operators have one or two spatial axes, and a window that is known before run time.
void RequireFusedWindow(const Window& window);

// OpDef::input_rows for the fused convolutions.
std::optional<RowRange> ConvInputRows(const Operation& op, int input, RowRange rows);

struct PatchSums {
  double products = 0;
  double inputs = 0;  // What a weight's zero point multiplies.
};

// Fills `patch`, [channels of a group, taps], for the group that starts at `first`.
using PatchReader = FunctionRef<void(ImagePoint first, std::span<double> patch)>;
using SumsWriter = FunctionRef<void(ImagePoint output, PatchSums sums)>;

// Doubles hold every sum of 8-bit products exactly, so integer weights take the same loop.
void ConvolvePatches(const Convolution& convolution, const TensorView& weights, Workspace workspace,
                     PatchReader read, SumsWriter write);
// The same, on patches of `input` that are padded with zeros.
void Convolve(const Convolution& convolution, const TensorView& weights, Workspace workspace,
              FunctionRef<double(ImagePoint)> input, SumsWriter write);

}  // namespace lamina
