#pragma once

#include "kernels/cpu/quantized/dot.h"
#include "ops/forms/window.h"

namespace lamina::cpu {

// The packed weights of a quantised convolution or product: each group's panels (see dot.h) and,
// if the weights have zero points, a last panel whose first channel is all ones and sums the input.
//
// A channel's weights are in segments, each of which meets consecutive activations of a
// channels-last image and is padded with zeros to whole lines. So a first layer's three channels
// waste little: one segment covers a whole row of its kernel.
struct DenseWeightLayout {
  int64_t groups = 1;
  int64_t group_inputs = 1;
  int64_t group_outputs = 1;
  int64_t taps = 1;
  int64_t segment_taps = 1;
  bool sums_inputs = false;

  static DenseWeightLayout Of(const Operation& op);

  int64_t depth() const { return taps * group_inputs; }
  int64_t segments() const { return taps / segment_taps; }
  int64_t segment_lines() const { return CeilDiv(segment_taps * group_inputs, 4); }
  int64_t panel_bytes() const { return (1 + segments() * segment_lines()) * kDotLineBytes; }
  // With `groups`, the offset of the panel of ones.
  int64_t GroupOffset(int64_t group) const {
    return CheckedMul(group * CeilDiv(group_outputs, kDotPanelColumns), panel_bytes());
  }
  int64_t size_bytes() const { return GroupOffset(groups) + (sums_inputs ? panel_bytes() : 0); }

  int64_t scratch_bytes() const;
  void Pack(const int8_t* weights, std::span<std::byte> packed, Workspace scratch) const;
};

}  // namespace lamina::cpu
