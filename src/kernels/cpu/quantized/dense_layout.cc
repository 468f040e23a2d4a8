#include "kernels/cpu/quantized/dense_layout.h"

#include <algorithm>
#include <cstring>
#include <vector>

namespace lamina::cpu {
namespace {

// Puts one channel's weights, which are [input, tap], into its column of a panel.
void PackDotColumn(const DenseWeightLayout& layout, const int8_t* weights, int8_t* ordered,
                   std::byte* column) {
  const int64_t inputs = layout.group_inputs;
  const int64_t taps = layout.taps;
  const int64_t lines = layout.segment_lines();
  for (int64_t tap = 0; tap < taps; ++tap) {
    int8_t* to =
        ordered + tap / layout.segment_taps * lines * 4 + tap % layout.segment_taps * inputs;
    if (taps == 1) {
      std::memcpy(to, weights, inputs);
    } else {
      for (int64_t input = 0; input < inputs; ++input) to[input] = weights[input * taps + tap];
    }
  }
  // Four weights at a time, each raised by 128 so that they add as unsigned fields of a word.
  const int64_t all_lines = layout.segments() * lines;
  auto sum = static_cast<int32_t>(-4 * 128 * all_lines);
  for (int64_t line = 0; line < all_lines; ++line) {
    uint32_t four = 0;
    std::memcpy(&four, ordered + 4 * line, 4);
    std::memcpy(column + (line + 1) * kDotLineBytes, &four, 4);
    four ^= 0x80808080;
    const uint32_t pairs = (four & 0x00FF00FF) + ((four >> 8) & 0x00FF00FF);
    sum += static_cast<int32_t>((pairs & 0xFFFF) + (pairs >> 16));
  }
  std::memcpy(column, &sum, 4);
}

}  // namespace

DenseWeightLayout DenseWeightLayout::Of(const Operation& op) {
  const Shape& weights = op.input(fused::kQuantWeights).shape;
  const int64_t groups = op.attrs->Int("group", 1);
  const std::span<const int64_t> dilations = op.attrs->Ints("dilations");
  const bool adjacent_taps = weights.rank() > 2 && (dilations.empty() || dilations.back() == 1);
  return {.groups = groups,
          .group_inputs = weights[1],
          .group_outputs = weights[0] / groups,
          .taps = DimProduct(weights, 2, weights.rank()),
          .segment_taps = adjacent_taps ? weights.back() : 1,
          .sums_inputs = op.has_input(fused::kQuantWeightZeroPoints)};
}

int64_t DenseWeightLayout::scratch_bytes() const {
  return Workspace::BytesFor<int8_t>(segments() * segment_lines() * 4) +
         Workspace::BytesFor<int8_t>(depth());
}

void DenseWeightLayout::Pack(const int8_t* weights, std::span<std::byte> packed,
                             Workspace scratch) const {
  std::fill(packed.begin(), packed.end(), std::byte{0});
  const std::span<int8_t> ordered = scratch.Take<int8_t>(segments() * segment_lines() * 4);
  std::fill(ordered.begin(), ordered.end(), 0);
  for (int64_t channel = 0; channel < groups * group_outputs; ++channel) {
    const int64_t column = channel % group_outputs;
    const int64_t offset = GroupOffset(channel / group_outputs) +
                           column / kDotPanelColumns * panel_bytes() +
                           column % kDotPanelColumns * 4;
    PackDotColumn(*this, weights + channel * depth(), ordered.data(), packed.data() + offset);
  }
  if (sums_inputs) {
    const std::span<int8_t> ones = scratch.Take<int8_t>(depth());
    std::fill(ones.begin(), ones.end(), 1);
    PackDotColumn(*this, ones.data(), ordered.data(), packed.data() + GroupOffset(groups));
  }
}

}  // namespace lamina::cpu
