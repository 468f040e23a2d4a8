// Resize works one axis at a time, from the outermost in. For each output position on an axis it
// blends whole slabs of the input into one, and resizes that along the remaining axes. So layout,
// rank and filter do not matter, and all but the innermost axis are vectorised.

#include <cstring>

#include "kernels/cpu/families.h"
#include "kernels/cpu/movement/loop_nest.h"
#include "kernels/cpu/resize/blend.h"
#include "kernels/cpu/resize/grid_sample.h"
#include "kernels/cpu/shares.h"
#include "kernels/estimates.h"
#include "ops/forms/resize.h"
#include "ops/iteration.h"

namespace lamina::cpu {
namespace {

bool IsLeftAlone(const ResizeAxis& axis) {
  return axis.unchanged() || (axis.input == 1 && axis.output == 1);
}

// Scales may change between runs while shapes do not, so each run works out its own taps.
class ResizeRun {
 public:
  explicit ResizeRun(const Operation& op)
      : resizing_(Resizing::Read(op)),
        from_strides_(DenseStrides(op.input(0).shape)),
        to_strides_(StridesOf(op.output(0))),
        element_size_(ElementSize(op.input(0).dtype)),
        pitched_(op.output(0).pitch != 0),
        last_(op.input(0).rank() - 1) {
    // The output may have a pitch, so the axis before its last is always walked.
    const int pitched_axis = std::max(last_ - 1, 0);
    while (last_ > pitched_axis && IsLeftAlone(resizing_.axes[last_])) --last_;
    while (first_ < pitched_axis && IsLeftAlone(resizing_.axes[first_])) ++first_;
    for (int axis = first_; axis <= last_; ++axis) {
      tap_counts_[axis] = resizing_.TapCount(resizing_.axes[axis]);
      slab_offsets_[axis] = slab_floats_;
      if (axis < last_ && tap_counts_[axis] > 1) {
        slab_floats_ = CheckedAdd(slab_floats_, RoundUp(from_strides_[axis], kAlignment));
      }
    }
  }

  int64_t WorkspaceBytes(int threads) const {
    int64_t bytes = Workspace::BytesFor<float>(CheckedMul(slab_floats_, threads));
    for (int axis = first_; axis <= last_; ++axis) {
      const ResizeAxis& sizes = resizing_.axes[axis];
      const int64_t taps = tap_counts_[axis];
      bytes = CheckedAdd(bytes, Workspace::BytesFor<SampleTap>(taps));
      bytes = CheckedAdd(bytes, Workspace::BytesFor<BlendTap>(CheckedMul(sizes.output, taps)));
    }
    return bytes;
  }

  void Run(const Operation& op, const RunContext& context, const BlendRoutines& routines) {
    routines_ = &routines;
    rows_ = context.rows;
    Workspace workspace(context.workspace);
    for (int axis = first_; axis <= last_; ++axis) FillTaps(axis, workspace);
    doubles_last_axis_ = DoublesLastAxis();
    float* slabs = workspace.Take<float>(slab_floats_ * context.pool.threads()).data();

    const ResizeAxis& sizes = resizing_.axes[first_];
    RowRange wanted = {0, DimProduct(op.output(0).shape, 0, first_ + 1)};
    if (rows_ && first_ > 0) {
      const int64_t per_row = wanted.end / op.output(0).shape[1];
      wanted = {rows_->begin * per_row, rows_->end * per_row};
    }
    const auto run_share = [&](int64_t begin, int64_t end, int worker) {
      begin += wanted.begin;
      end += wanted.begin;
      while (begin < end) {
        const int64_t block = begin / sizes.output;
        const int64_t position = begin % sizes.output;
        const int64_t positions = std::min(end - begin, sizes.output - position);
        ResizeAlong(first_, position, position + positions,
                    op.input(0).as<std::byte>() +
                        block * sizes.input * from_strides_[first_] * element_size_,
                    op.output(0).as<std::byte>() + begin * to_strides_[first_] * element_size_,
                    slabs + worker * slab_floats_);
        begin += positions;
      }
    };
    ForEachShare(context.pool, wanted.size(), MinShareItems(to_strides_[first_]), 1, run_share);
  }

 private:
  RowRange WantedPositions(int axis) const {
    return axis == 1 && rows_ ? *rows_ : RowRange{0, resizing_.axes[axis].output};
  }

  bool DoublesLastAxis() const {
    const RowRange wanted = WantedPositions(last_);
    const int64_t count = resizing_.axes[last_].output;
    if (tap_counts_[last_] != 1 || element_size_ != sizeof(float) || from_strides_[last_] != 1 ||
        to_strides_[last_] != 1 || first_ == last_ || wanted.size() != count || count % 2 != 0) {
      return false;
    }
    int64_t position = 0;
    return std::all_of(taps_[last_], taps_[last_] + count,
                       [&](const BlendTap& tap) { return tap.offset == position++ / 2; });
  }

  void FillTaps(int axis, Workspace& workspace) {
    const ResizeAxis& sizes = resizing_.axes[axis];
    const std::span<SampleTap> samples = workspace.Take<SampleTap>(tap_counts_[axis]);
    taps_[axis] = workspace.Take<BlendTap>(sizes.output * tap_counts_[axis]).data();
    const RowRange wanted = WantedPositions(axis);
    BlendTap* tap = taps_[axis] + wanted.begin * tap_counts_[axis];
    for (int64_t position = wanted.begin; position < wanted.end; ++position) {
      resizing_.FillTaps(sizes, position, samples);
      for (const SampleTap& sample : samples) {
        *tap++ = {sample.index * from_strides_[axis], static_cast<float>(sample.weight)};
      }
    }
  }

  // Writes the positions [begin, end) of `axis`, starting at `to`.
  void ResizeAlong(int axis, int64_t begin, int64_t end, const std::byte* from, std::byte* to,
                   float* slabs) const {
    const int64_t tap_count = tap_counts_[axis];
    const BlendTap* taps = taps_[axis] + begin * tap_count;
    const auto* floats = reinterpret_cast<const float*>(from);
    if (axis == last_) {
      if (doubles_last_axis_)
        return routines_->repeat_twice(floats, end / 2, reinterpret_cast<float*>(to));
      if (tap_count == 1) return PickItems(from, {taps, static_cast<size_t>(end - begin)}, to);
      return routines_->blend(floats, taps, tap_count, end - begin, from_strides_[axis],
                              reinterpret_cast<float*>(to), to_strides_[axis]);
    }
    const int64_t step = to_strides_[axis] * element_size_;
    for (int64_t position = begin; position < end; ++position, taps += tap_count, to += step) {
      const std::byte* slab = from + taps->offset * element_size_;
      if (tap_count > 1) {
        float* blended = slabs + slab_offsets_[axis];
        routines_->blend(floats, taps, tap_count, 1, from_strides_[axis], blended, 0);
        slab = reinterpret_cast<const std::byte*>(blended);
      } else if (!pitched_ && position > begin && taps[0].offset == taps[-1].offset) {
        std::memcpy(to, to - step, step);
        continue;
      }
      const RowRange next = WantedPositions(axis + 1);
      ResizeAlong(axis + 1, next.begin, next.end, slab,
                  to + next.begin * to_strides_[axis + 1] * element_size_, slabs);
    }
  }

  void PickItems(const std::byte* from, std::span<const BlendTap> taps, std::byte* to) const {
    const int64_t element_size = element_size_;
    const int64_t step = to_strides_[last_] * element_size;
    const auto pick = [&](auto size) {
      for (const BlendTap& tap : taps)
        std::memcpy(std::exchange(to, to + step), from + tap.offset * element_size, size);
    };
    const int64_t size = from_strides_[last_] * element_size;
    if (size == sizeof(float)) return pick(std::integral_constant<size_t, sizeof(float)>());
    pick(size);
  }

  template <typename T>
  using PerAxis = std::array<T, Shape::kMaxRank>;

  Resizing resizing_;
  Shape from_strides_;
  Shape to_strides_;
  int64_t element_size_;
  bool pitched_;
  bool doubles_last_axis_ = false;
  int first_ = 0;  // The outermost and innermost axes that are walked.
  int last_;
  PerAxis<int64_t> tap_counts_{};
  PerAxis<BlendTap*> taps_{};
  PerAxis<int64_t> slab_offsets_{};
  int64_t slab_floats_ = 0;  // For each thread.
  const BlendRoutines* routines_ = nullptr;
  std::optional<RowRange> rows_;
};

// What lies outside a cropped input was first given the nearest value inside it.
void Extrapolate(const Operation& op) {
  const Resizing resizing = Resizing::Read(op);
  if (resizing.mapping != ResizeMapping::kCropAndResize) return;
  for (int axis = 0; axis < op.output(0).rank(); ++axis) {
    const AxisSplit split = SplitAtAxis(op.output(0).shape, axis);
    for (int64_t position = 0; position < split.length; ++position) {
      if (!resizing.Extrapolates(resizing.axes[axis], position)) continue;
      for (int64_t outer = 0; outer < split.outer; ++outer) {
        std::fill_n(op.output(0).as<float>() + split.Offset(outer, position, 0), split.inner,
                    resizing.extrapolation_value);
      }
    }
  }
}

class ResizeKernel final : public Kernel {
 public:
  ResizeKernel(const Operation& /*op*/, const PrepareOptions& options)
      : routines_(SelectBlendRoutines(options.isa)) {}

  void Run(const Operation& op, const RunContext& context) const override {
    ResizeRun(op).Run(op, context, routines_);
    Extrapolate(op);
  }

 private:
  const BlendRoutines& routines_;
};

bool ResizesWithinTheInput(const Operation& op) {
  const Resizing resizing = Resizing::Read(op);
  return op.input(0).rank() > 0 && resizing.mapping != ResizeMapping::kCropAndResize &&
         (resizing.mode == ResizeMode::kNearest || op.input(0).dtype == DType::kFloat32);
}

// The workspace depends on the region.
bool CropsFloats(const Operation& op) {
  const Resizing resizing = Resizing::Read(op);
  return op.input(0).rank() > 0 && op.input(0).dtype == DType::kFloat32 &&
         resizing.mapping == ResizeMapping::kCropAndResize && op.constant_inputs.Has(1);
}

int64_t ResizeWorkspaceBytes(const Operation& op, const KernelSetup& setup) {
  return ResizeRun(op).WorkspaceBytes(setup.threads);
}

constexpr Variant ResizeVariant(std::string_view op) {
  return {.id = "resize.separable",
          .op = op,
          .applies = ResizesWithinTheInput,
          .estimate_ns = PerOutputNs<16>,
          .workspace_bytes = ResizeWorkspaceBytes,
          .pitched_output = true,
          .computes_rows = true,
          .prepare = Prepare<ResizeKernel>};
}

constexpr Variant kResizeVariants[] = {
    ResizeVariant("Resize"),
    ResizeVariant("Upsample"),
    {.id = "resize.crop",
     .op = "Resize",
     .applies = CropsFloats,
     .estimate_ns = PerOutputNs<16>,
     .workspace_bytes = ResizeWorkspaceBytes,
     .prepare = Prepare<ResizeKernel>},
    {.id = "resize.points",
     .op = "GridSample",
     .applies = SamplesAnotherWay,
     .estimate_ns = PerOutputNs<256>,
     .prepare = PrepareGridSample},
    {.id = "resize.grid",
     .op = "GridSample",
     .applies = SamplesBilinearly,
     .estimate_ns = PerOutputNs<128>,
     .prepare = PrepareGridSample},
};

}  // namespace

Family<Variant> ResizeVariants() { return kFamilyOf<kResizeVariants>; }

}  // namespace lamina::cpu
