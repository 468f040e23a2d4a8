#include "kernels/cpu/narrow/widener.h"

#include <span>

#include "kernels/cpu/matmul/partition.h"

namespace lamina::cpu {

Widener::Widener(const Shape& codes, const Shape& scales, Target isa)
    : routines_(SelectNarrowRoutines(isa)), count_(codes.element_count()) {
  int64_t stride = 1;
  for (int back = 1; back <= codes.rank(); ++back) {
    const int64_t size = codes[codes.rank() - back];
    if (size == 1) continue;
    const bool varies = back <= scales.rank() && scales[scales.rank() - back] != 1;
    if (axes_.empty() || varies != (axes_.back().scale_stride != 0)) {
      axes_.push_back({1, varies ? stride : 0});
    }
    axes_.back().size *= size;
    if (varies) stride *= size;
  }
  if (axes_.empty()) axes_.emplace_back();
}

void Widener::Widen(const Codes& codes, int64_t begin, int64_t end, float* to) const {
  const Axis run = axes_.front();
  int64_t skipped = begin % run.size;
  for (int64_t index = begin / run.size; begin < end; ++index, skipped = 0) {
    const int64_t length = std::min(run.size - skipped, end - begin);
    Codes part = codes.From(begin, FirstScaleOf(index) + skipped * run.scale_stride);
    part.scales_vary = run.scale_stride != 0;
    routines_.widen_run(part, length, count_ - begin, to);
    begin += length;
    to += length;
  }
}

int64_t Widener::FirstScaleOf(int64_t run) const {
  if (axes_.size() == 2) return run * axes_[1].scale_stride;
  int64_t scale = 0;
  for (const Axis& axis : std::span(axes_).subspan(1)) {
    scale += TakeDigit(run, axis.size) * axis.scale_stride;
  }
  return scale;
}

}  // namespace lamina::cpu
