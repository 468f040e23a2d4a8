#include "kernels/cpu/resize/grid_sample.h"

#include "kernels/cpu/resize/blend.h"
#include "kernels/cpu/shares.h"

namespace lamina::cpu {
namespace {

class GridSampleKernel final : public Kernel {
 public:
  GridSampleKernel(const Operation& op, const PrepareOptions& options)
      : routines_(SelectBlendRoutines(options.isa)),
        image_(op.input(0).shape),
        points_(DimProduct(op.output(0).shape, 2, 4)),
        align_corners_(op.attrs->Flag("align_corners")),
        zeros_outside_(op.attrs->String("padding_mode", "zeros") == "zeros") {}

  void Run(const Operation& op, const RunContext& context) const override {
    if (op.input(0).count() == 0) {
      std::fill_n(op.output(0).as<float>(), op.output(0).count(), 0.0F);
      return;
    }
    ForEachShare(
        context.pool, image_[0] * points_, MinShareItems(kCorners * image_[1]), 1,
        [&](int64_t begin, int64_t end, int) {
          while (begin < end) {
            const int64_t count = std::min({kBatchPoints, end - begin, points_ - begin % points_});
            SamplePoints(op, begin, count);
            begin += count;
          }
        });
  }

 private:
  static constexpr int64_t kCorners = 4;
  static constexpr int64_t kBatchPoints = 128;  // Their taps are worked out once, for all channels.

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

  void SamplePoints(const Operation& op, int64_t first, int64_t count) const {
    BlendTap taps[kBatchPoints * kCorners];
    BlendTap* tap = taps;
    for (int64_t point = first; point < first + count; ++point) {
      const float* place = op.input(1).as<float>() + 2 * point;
      const std::array<BlendTap, 2> columns = TapsAlong(place[0], image_[3]);
      for (const BlendTap& row : TapsAlong(place[1], image_[2])) {
        for (const BlendTap& column : columns)
          *tap++ = {row.offset * image_[3] + column.offset, row.weight * column.weight};
      }
    }
    for (int64_t channel = 0; channel < image_[1]; ++channel) {
      const int64_t plane = first / points_ * image_[1] + channel;
      routines_.blend(op.input(0).as<float>() + plane * image_[2] * image_[3], taps, kCorners,
                      count, 1, op.output(0).as<float>() + plane * points_ + first % points_, 1);
    }
  }

  const BlendRoutines& routines_;
  Shape image_;
  int64_t points_;  // In each image's grid.
  bool align_corners_;
  bool zeros_outside_;
};

}  // namespace

bool SamplesBilinearly(const Operation& op) {
  return op.input(0).dtype == DType::kFloat32 && op.input(1).dtype == DType::kFloat32 &&
         op.input(0).rank() == 4 && op.attrs->String("mode", "linear").ends_with("linear") &&
         op.attrs->String("padding_mode", "zeros") != "reflection";
}

std::unique_ptr<Kernel> PrepareGridSample(const Operation& op, const PrepareOptions& options) {
  return Prepare<GridSampleKernel>(op, options);
}

}  // namespace lamina::cpu
