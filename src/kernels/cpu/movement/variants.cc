#include <cstring>

#include "kernels/cpu/families.h"
#include "kernels/cpu/movement/copy_list.h"
#include "kernels/cpu/shares.h"
#include "kernels/estimates.h"
#include "ops/geometry.h"
#include "ops/iteration.h"

namespace lamina::cpu {
namespace {

template <void (*kPlan)(const Operation&, CopyList&)>
std::unique_ptr<Kernel> PrepareCopies(const Operation& op, const PrepareOptions& options) {
  auto copies = std::make_unique<CopyList>(op, options);
  if (!AllOutputsEmpty(op)) kPlan(op, *copies);
  return copies;
}

class SliceKernel final : public Kernel {
 public:
  SliceKernel(const Operation& op, const PrepareOptions& options)
      : copier_(op.input(0).dtype, options.isa) {
    for (int input = 1; input < op.input_count(); ++input) {
      if (op.has_input(input) && !op.constant_inputs.Has(input)) return;
    }
    if (!AllOutputsEmpty(op)) fixed_copy_ = Plan(op);
  }

  void Run(const Operation& op, const RunContext& context) const override {
    if (fixed_copy_) return fixed_copy_->Run(op.input(0).data, op.output(0).data, context.pool);
    Plan(op).Run(op.input(0).data, op.output(0).data, context.pool);
  }

 private:
  StridedCopy Plan(const Operation& op) const {
    const SliceGeometry slice = ReadSliceGeometry(op);
    StridedBlock from = {StridesOf(op.input(0))};
    from.offset = OffsetOf(slice.starts, from.strides);
    for (int axis = 0; axis < slice.steps.rank(); ++axis) {
      // A step that is never taken may be large enough to overflow.
      if (slice.lengths[axis] > 1) from.strides[axis] *= slice.steps[axis];
    }
    return {slice.lengths, from, {StridesOf(op.output(0))}, copier_};
  }

  MatrixCopier copier_;
  std::optional<StridedCopy> fixed_copy_;  // Empty where the bounds may change between runs.
};

class GatherKernel final : public Kernel {
 public:
  GatherKernel(const Operation& op, const PrepareOptions& /*options*/)
      : data_(SplitAtAxis(op.input(0).shape,
                          NormalizeAxis(op.attrs->Int("axis", 0), op.input(0).rank()))),
        indices_(op.input(1).count()),
        item_bytes_(data_.inner * ElementSize(op.input(0).dtype)) {}

  void Run(const Operation& op, const RunContext& context) const override {
    if (op.input(1).dtype == DType::kInt64)
      return RunWith(op, op.input(1).as<int64_t>(), context.pool);
    RunWith(op, op.input(1).as<int32_t>(), context.pool);
  }

 private:
  template <typename Index>
  void RunWith(const Operation& op, const Index* indices, ThreadPool& pool) const {
    for (const int64_t index : std::span(indices, indices_)) {
      if (index < -data_.length || index >= data_.length) {
        ThrowInvalid("the index {} is outside an axis of size {}", index, data_.length);
      }
    }
    ForEachShare(pool, data_.outer * indices_, MinShareItems(data_.inner), 1,
                 [&](int64_t begin, int64_t end, int) {
                   // A size that the compiler knows turns the call of memcpy into a move.
                   if (item_bytes_ == 1) return CopyItems(op, indices, 1, begin, end);
                   if (item_bytes_ == 4) return CopyItems(op, indices, 4, begin, end);
                   if (item_bytes_ == 8) return CopyItems(op, indices, 8, begin, end);
                   CopyItems(op, indices, item_bytes_, begin, end);
                 });
  }

  template <typename Index>
  [[gnu::always_inline]] void CopyItems(const Operation& op, const Index* indices, int64_t size,
                                        int64_t begin, int64_t end) const {
    const int64_t length = data_.length;
    const std::byte* table = op.input(0).as<std::byte>() + begin / indices_ * length * size;
    std::byte* to = op.output(0).as<std::byte>() + begin * size;
    for (int64_t position = begin % indices_; begin < end; ++begin, to += size) {
      const int64_t index = indices[position];
      std::memcpy(to, table + (index < 0 ? index + length : index) * size, size);
      if (++position == indices_) {
        position = 0;
        table += length * size;
      }
    }
  }

  AxisSplit data_;
  int64_t indices_;
  int64_t item_bytes_;
};

bool MovesAnyTensor(const Operation& /*op*/) { return true; }

constexpr Variant PitchedCopyVariant(std::string_view id, std::string_view op,
                                     decltype(Variant::prepare) prepare,
                                     decltype(Variant::applies) applies = MovesAnyTensor) {
  return {.id = id,
          .op = op,
          .applies = applies,
          .estimate_ns = CopyNs,
          .pitched_inputs = {0},
          .pitched_output = true,
          .prepare = prepare};
}

constexpr Variant kMovementVariants[] = {
    PitchedCopyVariant("copy.transpose", "Transpose", PrepareCopies<PlanTranspose>),
    PitchedCopyVariant("copy.expand", "Expand", PrepareCopies<PlanExpand>),
    {.id = "copy.concat",
     .op = "Concat",
     .applies = MovesAnyTensor,
     .estimate_ns = CopyNs,
     .pitched_inputs = InputSet::All(),
     .pitched_output = true,
     .computes_rows = true,
     .prepare = PrepareCopies<PlanConcat>},
    PitchedCopyVariant("copy.split", "Split", PrepareCopies<PlanSplit>),
    PitchedCopyVariant("copy.slice", "Slice", Prepare<SliceKernel>),
    PitchedCopyVariant("copy.pad", "Pad", PrepareCopies<PlanPad>, HasFixedOutwardPads),
    {.id = "copy.depth_to_space",
     .op = "DepthToSpace",
     .applies = MovesAnyTensor,
     .estimate_ns = CopyNs,
     .prepare = PrepareCopies<PlanDepthToSpace>},
    {.id = "copy.space_to_depth",
     .op = "SpaceToDepth",
     .applies = MovesAnyTensor,
     .estimate_ns = CopyNs,
     .prepare = PrepareCopies<PlanSpaceToDepth>},
    {.id = "copy.gather",
     .op = "Gather",
     .applies = MovesAnyTensor,
     .estimate_ns = CopyNs,
     .prepare = Prepare<GatherKernel>},
};

}  // namespace

Family<Variant> MovementVariants() { return kFamilyOf<kMovementVariants>; }

}  // namespace lamina::cpu
