#pragma once

#include "kernels/cpu/conv/image_operands.h"
#include "kernels/cpu/pairs/rounding.h"
#include "kernels/cpu/simd/dispatch.h"

namespace lamina::cpu {

struct StagingRoutines {
  // Copies the first `channels` floats of `count` pixels, times `scale` unless that is null.
  void (*copy)(Pixels<const float> from, Pixels<float> to, int64_t count, int64_t channels,
               const float* scale);
  // The same, from a channels-first image whose channels are `plane_pitch` floats apart.
  void (*interleave)(Pixels<const float> from, int64_t plane_pitch, Pixels<float> to, int64_t count,
                     int64_t channels, const float* scale);
  // As `copy`, but adding to what is there.
  void (*add)(Pixels<const float> from, Pixels<float> to, int64_t count, int64_t channels,
              const float* scale);
  void (*clear)(Pixels<float> to, int64_t count, int64_t channels);
  // Multiplies each row of a packed panel by its own factor.
  void (*scale_panel)(const float* panel, const float* factors, int64_t rows, float* scaled);
  // A kernel that stages pairs sets this in its own copy, so that no other links it.
  const RoundingRoutines* rounding = nullptr;
};
LAMINA_DECLARE_SIMD(StagingRoutines)

// One axis of a staged block. It holds a plain stretch of the padded input, which neighbouring
// windows share, or else gathers the taps of each window side by side.
struct StagedAxis {
  WindowAxis axis;
  bool gathers = false;

  int64_t window_step() const { return gathers ? axis.kernel : axis.stride; }
  int64_t tap_step() const { return gathers ? 1 : axis.dilation; }
  int64_t Size(int64_t windows) const {
    return CheckedAdd(CheckedMul(windows - 1, window_step()),
                      gathers ? axis.kernel : axis.extent());
  }
  // The input position, perhaps in the padding, that goes to `index` of a block.
  int64_t Source(int64_t first_window, int64_t index) const {
    if (!gathers) return axis.first_input(first_window) + index;
    return axis.first_input(first_window + index / axis.kernel) +
           index % axis.kernel * axis.dilation;
  }
};

// Copies the input that a block of a convolution's output needs into workspace, as one group's
// channels with their padding and scale applied. There every window is the same few runs of
// memory, so the convolution is a matrix product with no border cases and no copy per tap.
class Stager {
 public:
  // A block holds about `budget` floats, or as many pairs of a narrower type.
  Stager(const ImageWindow& window, bool planar, int64_t budget, DType factors = DType::kFloat32);

  // The shape of one group's weights, whose rows are in the order (y, x, channel).
  static PackedLayout WeightLayout(const ImageWindow& window, DType factors = DType::kFloat32);

  // The largest block. It is either whole rows of output or a part of one row.
  int64_t block_rows() const { return block_rows_; }
  int64_t block_columns() const { return block_columns_; }
  int64_t floats() const;

  // Stages a block, and points the A operand of `gemm` at it.
  void Stage(const StagingRoutines& routines, const ImageOperands& operands, int64_t group,
             Span rows, Span columns, float* staged, Gemm& gemm) const;

 private:
  // One row of one group of the input.
  struct SourceRow {
    Pixels<const float> pixels;
    int64_t plane_pitch;  // Of a planar input.
    const float* scale;
  };

  int64_t RowFloats(int64_t columns) const {
    return CheckedMul(width_.Size(columns), pixel_floats_);
  }
  void StageRow(const StagingRoutines& routines, const SourceRow& row, Span columns,
                float* staged) const;
  // Copies the positions first, first + step, ... of the row, with zeros for the padding.
  void StageRun(const StagingRoutines& routines, const SourceRow& row, int64_t first, int64_t step,
                int64_t count, Pixels<float> to) const;

  StagedAxis height_;
  StagedAxis width_;
  int64_t channels_;      // Of one group.
  int64_t pixel_floats_;  // What those take when staged.
  bool planar_;
  DType factors_;
  int64_t block_rows_ = 1;
  int64_t block_columns_ = 1;
};

}  // namespace lamina::cpu
