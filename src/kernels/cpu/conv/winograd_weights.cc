#include "kernels/cpu/conv/winograd_weights.h"

#include <array>
#include <cstring>
#include <vector>

#include "kernels/cpu/conv/winograd.h"

namespace lamina::cpu {
namespace {

// Plain four-lane arithmetic, so that the bytes do not depend on the instruction set in use.
using FilterLanes = float __attribute__((vector_size(16)));
constexpr int64_t kFilterLanes = 4;

// A three-tap filter, as a polynomial, at each interpolation point and over that point's weight.
template <int kSide>
std::array<FilterLanes, kSide + 2> TransformTaps(FilterLanes first, FilterLanes middle,
                                                 FilterLanes last) {
  if constexpr (kSide == 2) {
    const FilterLanes even = first + last;
    return {first, (even + middle) * 0.5f, (even - middle) * 0.5f, last};
  } else {
    const FilterLanes inner_even = (first + last * 0.5f) * (-2.0f / 3);
    const FilterLanes inner_odd = middle * (kWinogradInnerPoint * -2 / 3);
    const FilterLanes outer_even = (first + last * 2.0f) * (1.0f / 6);
    const FilterLanes outer_odd = middle * (kWinogradOuterPoint / 6);
    return {first,
            inner_even + inner_odd,
            inner_even - inner_odd,
            outer_even + outer_odd,
            outer_even - outer_odd,
            last};
  }
}

// Transforms the filters of one panel and one slice. `taps` is [input][9][kPanelColumns].
template <int kSide>
void TransformPanel(const float* taps, int64_t inputs, float* to, int64_t position_pitch) {
  constexpr int kPatch = kSide + 2;
  // Positions lie a power of two apart as a rule, so writing a line to each in turn would fight
  // over one cache set. They are collected here and written in runs.
  constexpr int64_t kRunInputs = 16;
  float runs[kPatch * kPatch][kRunInputs * kPanelColumns];
  for (int64_t first = 0; first < inputs; first += kRunInputs) {
    const int64_t run_floats = std::min(kRunInputs, inputs - first) * kPanelColumns;
    for (int64_t at = 0; at < run_floats; at += kFilterLanes) {
      const float* filter =
          taps + (first + at / kPanelColumns) * 9 * kPanelColumns + at % kPanelColumns;
      const auto tap = [filter](int index) {
        FilterLanes lanes;
        std::memcpy(&lanes, filter + index * kPanelColumns, sizeof(lanes));
        return lanes;
      };
      const auto top = TransformTaps<kSide>(tap(0), tap(1), tap(2));
      const auto middle = TransformTaps<kSide>(tap(3), tap(4), tap(5));
      const auto bottom = TransformTaps<kSide>(tap(6), tap(7), tap(8));
#pragma GCC unroll 6
      for (int x = 0; x < kPatch; ++x) {
        const auto column = TransformTaps<kSide>(top[x], middle[x], bottom[x]);
#pragma GCC unroll 6
        for (int y = 0; y < kPatch; ++y) {
          std::memcpy(&runs[x * kPatch + y][at], &column[y], sizeof(FilterLanes));
        }
      }
    }
    for (int position = 0; position < kPatch * kPatch; ++position) {
      std::memcpy(to + position * position_pitch + first * kPanelColumns, runs[position],
                  run_floats * sizeof(float));
    }
  }
}

}  // namespace

void PackWinogradWeights(int side, const float* weights, const PackedLayout& layout,
                         float* packed) {
  const GemmRoutines& routines = SelectGemmRoutines(NativeTarget());
  const auto transform = side == 2 ? TransformPanel<2> : TransformPanel<4>;
  const int64_t filter_floats = layout.depth * 9;
  std::vector<float> taps(filter_floats * kPanelColumns);
  for (int64_t column = 0; column < layout.columns; column += kPanelColumns) {
    routines.pack(
        {weights + column * filter_floats, 1, filter_floats},
        {.depth = filter_floats, .columns = std::min(kPanelColumns, layout.columns - column)},
        taps.data());
    for (int64_t input = 0; input < layout.depth; input += layout.SliceRows(input)) {
      const int64_t inputs = layout.SliceRows(input);
      transform(taps.data() + input * 9 * kPanelColumns, inputs,
                packed + input * layout.padded_columns() + column * inputs, layout.floats());
    }
  }
}

}  // namespace lamina::cpu
