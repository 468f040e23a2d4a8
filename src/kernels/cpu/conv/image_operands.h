#pragma once

#include "kernels/cpu/matmul/partition.h"
#include "kernels/variant.h"
#include "ops/forms/window.h"
#include "ops/fused.h"

namespace lamina::cpu {

// One image of a channels-last tensor. `data` is null for an omitted operand.
template <typename T>
struct Pixels {
  T* data = nullptr;
  int64_t pitch = 0;

  // Pixels are counted row by row.
  T* at(int64_t pixel) const { return data + pixel * pitch; }
  T* at_or_null(int64_t pixel, int64_t channel = 0) const {
    return data != nullptr ? at(pixel) + channel : nullptr;
  }
};

// Where a convolution or a pooling finds one image of its batch.
struct ImageOperands {
  static ImageOperands Of(const Operation& op, const ImageWindow& window, int64_t image);

  Pixels<const float> input;
  Pixels<float> output;
  Pixels<const float> residual;
  const float* weights = nullptr;
  const float* bias = nullptr;
  const float* input_scale = nullptr;
};

// Which of the `count` positions first, first + step, ... lie in [0, size).
inline Span StepsInside(int64_t first, int64_t step, int64_t count, int64_t size) {
  const auto steps_before = [&](int64_t limit) {
    if (limit <= first) return int64_t{0};
    return std::min(count, step == 1 ? limit - first : CeilDiv(limit - first, step));
  };
  return {steps_before(0), steps_before(size)};
}

// The output rows that a run is to compute.
inline Span RowsToCompute(const ImageWindow& window, const RunContext& context) {
  return context.rows ? Span{context.rows->begin, context.rows->end}
                      : Span{0, window.height.output};
}

// Cuts the output that a run is to compute into blocks of pixels, and calls `body` for each, on as
// many threads as `work_per_pixel` multiply-adds are worth.
void ForEachPixelBlock(const Operation& op, const ImageWindow& window, const RunContext& context,
                       double work_per_pixel,
                       FunctionRef<void(const ImageOperands&, Span rows, Span columns)> body);

// Fills in what the variants of lamina.Conv with packed weights have in common.
constexpr Variant PackedConvVariant(Variant variant) {
  if (variant.op.empty()) variant.op = fused::kConv;
  variant.packed_inputs = {fused::kConvWeights};
  variant.packing_attributes = "group";
  variant.in_place_inputs = {fused::kConvResidual};
  variant.pitched_inputs = {fused::kConvX, fused::kConvResidual};
  variant.pitched_output = true;
  variant.computes_rows = true;
  return variant;
}

// Whether the weights are a constant with at least one element, and so can be packed.
bool HasPackableWeights(const Operation& op);

// The window for estimates, with a typical size in place of any that is unknown.
ImageWindow TypicalWindow(const Operation& op);

// With no stride or dilation, as Winograd's method needs.
bool IsPlainThreeByThree(const ImageWindow& window);

}  // namespace lamina::cpu
