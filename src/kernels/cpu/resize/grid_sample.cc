#include "kernels/cpu/resize/grid_sample.h"

#include "kernels/cpu/resize/blend.h"
#include "kernels/cpu/shares.h"
#include "ops/forms/sample_point.h"

namespace lamina::cpu {
namespace {

class GridSampleKernel final : public Kernel {
 public:
  GridSampleKernel(const Operation& op, const PrepareOptions& options)
      : routines_(SelectBlendRoutines(options.isa)),
        image_(op.input(0).shape),
        points_(DimProduct(op.output(0).shape, 2, image_.rank())),
        is_bilinear_(SamplesBilinearly(op)),
        align_corners_(op.attrs->Flag("align_corners")),
        zeros_outside_(op.attrs->String("padding_mode", "zeros") == "zeros") {
    const int per_axis = SamplePoint::ForGridSample(op).taps_per_axis();
    for (int axis = 2; axis < image_.rank(); ++axis) tap_count_ *= per_axis;
  }

  void Run(const Operation& op, const RunContext& context) const override {
    if (op.input(0).count() == 0) {
      std::fill_n(op.output(0).as<float>(), op.output(0).count(), 0.0F);
      return;
    }
    ForEachShare(context.pool, image_[0] * points_, MinShareItems(tap_count_ * image_[1]), 1,
                 [&](int64_t begin, int64_t end, int) {
                   while (begin < end) {
                     const int64_t count = std::min(
                         {kBatchTaps / tap_count_, end - begin, points_ - begin % points_});
                     SamplePoints(op, begin, count);
                     begin += count;
                   }
                 });
  }

 private:
  static constexpr int64_t kBatchTaps = 512;  // They are worked out once, for all channels.

  std::array<BlendTap, 2> TapsAlong(float unit, int64_t size) const {
    const double shifted = double{unit} + 1;
    const auto extent = static_cast<double>(size);
    const auto exact = static_cast<float>(align_corners_ ? shifted / 2 * (extent - 1)
                                                         : (shifted * extent - 1) / 2);
    // Every point further out gives the same result. NaN counts as far out.
    const double at = exact > -2 ? std::min<double>(exact, extent + 1) : -2;
    const int64_t first = static_cast<int64_t>(at + 2) - 2;
    const auto tap = [&](int64_t index, double weight) {
      const int64_t inside = std::clamp<int64_t>(index, 0, size - 1);
      return BlendTap{inside, zeros_outside_ && inside != index ? 0 : static_cast<float>(weight)};
    };
    const double fraction = at - static_cast<double>(first);
    return {tap(first, 1 - fraction), tap(first + 1, fraction)};
  }

  void FindBilinearTaps(const Operation& op, int64_t first, int64_t count, BlendTap* tap) const {
    for (int64_t point = first; point < first + count; ++point) {
      const float* place = op.input(1).as<float>() + 2 * point;
      const std::array<BlendTap, 2> columns = TapsAlong(place[0], image_[3]);
      for (const BlendTap& row : TapsAlong(place[1], image_[2])) {
        for (const BlendTap& column : columns)
          *tap++ = {row.offset * image_[3] + column.offset, row.weight * column.weight};
      }
    }
  }

  void FindAnyTaps(const Operation& op, int64_t first, int64_t count, BlendTap* taps) const {
    SamplePoint point = SamplePoint::ForGridSample(op);
    for (int64_t index = first; index < first + count; ++index, taps += tap_count_) {
      point.MoveToGridPoint(op, index);
      taps[0] = {0, 1};
      int64_t made = 1;
      for (int axis = 2; axis < image_.rank(); ++axis) {
        const std::span<const SampleTap> along = point.taps(axis - 2);
        // Each tap so far becomes several, from the last back, so that none is overwritten early.
        BlendTap* next = taps + made * std::ssize(along);
        for (int64_t old = made - 1; old >= 0; --old) {
          const BlendTap outer = taps[old];
          for (const SampleTap& inner : along) {
            *--next = {outer.offset * image_[axis] + inner.index,
                       outer.weight * static_cast<float>(inner.weight)};
          }
        }
        made *= std::ssize(along);
      }
    }
  }

  void SamplePoints(const Operation& op, int64_t first, int64_t count) const {
    BlendTap taps[kBatchTaps];
    is_bilinear_ ? FindBilinearTaps(op, first, count, taps) : FindAnyTaps(op, first, count, taps);
    const int64_t plane_size = DimProduct(image_, 2, image_.rank());
    for (int64_t channel = 0; channel < image_[1]; ++channel) {
      const int64_t plane = first / points_ * image_[1] + channel;
      routines_.blend(op.input(0).as<float>() + plane * plane_size, taps, tap_count_, count, 1,
                      op.output(0).as<float>() + plane * points_ + first % points_, 1);
    }
  }

  const BlendRoutines& routines_;
  Shape image_;
  int64_t points_;  // In each image's grid.
  int64_t tap_count_ = 1;
  bool is_bilinear_;
  bool align_corners_;
  bool zeros_outside_;
};

}  // namespace

bool SamplesBilinearly(const Operation& op) {
  return op.input(0).dtype == DType::kFloat32 && op.input(1).dtype == DType::kFloat32 &&
         op.input(0).rank() == 4 && op.attrs->String("mode", "linear").ends_with("linear") &&
         op.attrs->String("padding_mode", "zeros") != "reflection";
}

bool SamplesAnotherWay(const Operation& op) {
  const int rank = op.input(0).rank();
  return op.input(0).dtype == DType::kFloat32 && rank >= 3 && rank <= 5 && !SamplesBilinearly(op);
}

std::unique_ptr<Kernel> PrepareGridSample(const Operation& op, const PrepareOptions& options) {
  return Prepare<GridSampleKernel>(op, options);
}

}  // namespace lamina::cpu
