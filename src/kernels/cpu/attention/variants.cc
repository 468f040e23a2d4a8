#include <cstring>

#include "kernels/cpu/attention/routines.h"
#include "kernels/cpu/families.h"
#include "kernels/cpu/shares.h"
#include "kernels/estimates.h"
#include "ops/forms/attention_layout.h"
#include "ops/fused.h"

namespace lamina::cpu {
namespace {

// With more queries than this, filling lanes with them wastes less than taking them one by one.
constexpr int64_t kFewQueries = 2;

struct AttentionGeometry {
  explicit AttentionGeometry(const Operation& op)
      : query(AttentionInputLayout(op, fused::kQuery)),
        key(AttentionInputLayout(op, fused::kKey)),
        value(AttentionInputLayout(op, fused::kValue)),
        mask(AttentionInputLayout(op, fused::kMask)),
        out(AttentionOutputLayout(op)) {}

  int64_t queries() const { return out.shape[2]; }
  int64_t keys() const { return value.shape[2]; }

  bool GoesQueryByQuery() const {
    const auto has_contiguous_axis = [](const HeadLayout& layout) {
      return layout.strides[2] == 1 || layout.strides[3] == 1;
    };
    return queries() <= kFewQueries && has_contiguous_axis(key) && has_contiguous_axis(value);
  }

  int64_t ScratchBytes() const {
    const int64_t depths = CheckedAdd(key.shape[3], value.shape[3]);
    if (GoesQueryByQuery())
      return Workspace::BytesFor<float>(CheckedAdd(depths, CheckedMul(2, keys())));
    const int64_t width = RoundUp(std::min(queries(), kAttentionMostQueries), kAttentionMostLanes);
    return Workspace::BytesFor<float>(
        CheckedMul(width, CheckedAdd(depths, std::min(keys(), kAttentionKeyBlock))));
  }

  HeadLayout query;
  HeadLayout key;
  HeadLayout value;
  HeadLayout mask;
  HeadLayout out;
};

// Exporters expand a padding mask to every query. Reading one row for all saves transposing it.
bool MaskRowsAreAlike(const float* mask, const HeadLayout& layout) {
  const int64_t rows = layout.shape[2];
  const int64_t keys = layout.shape[3];
  for (int64_t matrix = 0; matrix < layout.shape[0] * layout.shape[1];
       ++matrix, mask += rows * keys) {
    if (std::memcmp(mask, mask + keys, (rows - 1) * keys * sizeof(float)) != 0) return false;
  }
  return true;
}

class AttentionKernel final : public Kernel {
 public:
  AttentionKernel(const Operation& op, const PrepareOptions& options)
      : geometry_(op), scratch_floats_(geometry_.ScratchBytes() / sizeof(float)) {
    const AttentionRoutines& routines = SelectAttentionRoutines(options.isa);
    const bool singly = geometry_.GoesQueryByQuery();
    attend_ = singly ? routines.attend_one : routines.attend;
    lanes_ = singly ? 1 : routines.lanes;
    blocks_per_head_ = CeilDiv(geometry_.queries(), singly ? 1 : routines.most_queries);
    common_.keys = geometry_.keys();
    common_.depth = geometry_.key.shape[3];
    common_.value_depth = geometry_.value.shape[3];
    common_.scale = op.attrs->Float("scale", 1);
    common_.zeroed = ReadZeroedRows(op);
  }

  void Run(const Operation& op, const RunContext& context) const override {
    if (common_.keys == 0) {
      std::fill_n(op.output(0).as<float>(), op.output(0).count(), 0.0F);
      return;
    }
    HeadLayout mask = geometry_.mask;
    if (op.has_input(fused::kMask) && MaskRowsAreAlike(op.input(fused::kMask).as<float>(), mask)) {
      mask.strides[2] = 0;
    }
    const int64_t blocks = geometry_.out.shape[0] * geometry_.out.shape[1] * blocks_per_head_;
    const int64_t block_cost = common_.keys * (common_.depth + common_.value_depth);
    ForEachShare(context.pool, blocks, MinShareItems(block_cost), 1,
                 [&](int64_t begin, int64_t end, int worker) {
                   float* scratch = reinterpret_cast<float*>(context.workspace.data()) +
                                    worker * scratch_floats_;
                   for (int64_t index = begin; index < end; ++index)
                     attend_(Block(op, mask, index), scratch);
                 });
  }

 private:
  // A head's queries are divided evenly, in whole vectors.
  int64_t FirstQuery(int64_t part) const {
    const int64_t vectors = CeilDiv(geometry_.queries(), lanes_);
    return std::min(geometry_.queries(), vectors * part / blocks_per_head_ * lanes_);
  }

  AttentionBlock Block(const Operation& op, const HeadLayout& mask, int64_t index) const {
    const int64_t part = index % blocks_per_head_;
    const int64_t head = index / blocks_per_head_ % geometry_.out.shape[1];
    const int64_t image = index / blocks_per_head_ / geometry_.out.shape[1];
    const int64_t first = FirstQuery(part);
    const auto matrix = [&](const TensorView& tensor, const HeadLayout& layout, int64_t row) {
      return StridedMatrix<const float>{tensor.as<float>() + layout.Index(image, head, row, 0),
                                        {layout.strides[2], layout.strides[3]}};
    };
    AttentionBlock block = common_;
    block.queries = FirstQuery(part + 1) - first;
    block.query = matrix(op.input(fused::kQuery), geometry_.query, first);
    block.key = matrix(op.input(fused::kKey), geometry_.key, 0);
    block.value = matrix(op.input(fused::kValue), geometry_.value, 0);
    if (op.has_input(fused::kMask)) block.mask = matrix(op.input(fused::kMask), mask, first);
    const HeadLayout& out = geometry_.out;
    block.out = {op.output(0).as<float>() + out.Index(image, head, first, 0),
                 {out.strides[2], out.strides[3]}};
    return block;
  }

  AttentionGeometry geometry_;
  int64_t scratch_floats_;
  AttentionBlock common_;
  decltype(AttentionRoutines::attend) attend_;
  int64_t lanes_;
  int64_t blocks_per_head_;
};

constexpr Variant kAttentionVariants[] = {
    {.id = "attention.blocked",
     .op = fused::kAttention,
     .applies = [](const Operation&) { return true; },
     .estimate_ns = PerProductNs<2>,
     .workspace_bytes =
         [](const Operation& op, const KernelSetup& setup) {
           return CheckedMul(AttentionGeometry(op).ScratchBytes(), setup.threads);
         },
     .prepare = Prepare<AttentionKernel>},
};

}  // namespace

std::span<const Variant> AttentionVariants() { return kAttentionVariants; }

}  // namespace lamina::cpu
