#include <cstring>

#include "kernels/cpu/attention/geometry.h"
#include "kernels/cpu/attention/kernels.h"
#include "kernels/cpu/shares.h"

namespace lamina::cpu {
namespace {

// With more queries than this, filling lanes with them wastes less than taking them one by one.
constexpr int64_t kMostSingleQueries = 2;

bool GoesQueryByQuery(const Operation& op, const AttentionGeometry& geometry) {
  const auto has_contiguous_axis = [](const HeadLayout& layout) {
    return layout.strides[2] == 1 || layout.strides[3] == 1;
  };
  const bool is_plain =
      op.input_count() <= fused::kFilled && !geometry.rules.causal &&
      !(geometry.rules.softcap > 0) &&
      (!op.has_input(fused::kMask) || op.input(fused::kMask).dtype == DType::kFloat32);
  return is_plain && geometry.queries() <= kMostSingleQueries &&
         has_contiguous_axis(geometry.key) && has_contiguous_axis(geometry.value);
}

int64_t BlockedScratchBytes(const Operation& op, const AttentionGeometry& geometry) {
  const int64_t depths = CheckedAdd(geometry.depth(), geometry.value_depth());
  if (GoesQueryByQuery(op, geometry)) {
    return Workspace::BytesFor<float>(CheckedAdd(depths, CheckedMul(2, geometry.keys())));
  }
  const int64_t width =
      RoundUp(std::min(geometry.queries(), kAttentionMostQueries), kAttentionMostLanes);
  const int64_t keys = std::min(geometry.keys(), kAttentionKeyBlock);
  const bool decodes = op.input(fused::kKey).dtype != DType::kFloat32 ||
                       op.input(fused::kValue).dtype != DType::kFloat32;
  const int64_t decoded =
      decodes ? CheckedMul(keys, std::max(geometry.depth(), geometry.value_depth())) : 0;
  return Workspace::BytesFor<float>(
      CheckedAdd(CheckedMul(width, CheckedAdd(depths, keys)), decoded));
}

// Exporters expand a padding mask to every query. Reading one row for all saves transposing it.
bool MaskRowsAreAlike(const Operation& op, int input, const HeadLayout& layout) {
  if (!op.has_input(input) || op.input(input).count() == 0) return false;
  const int64_t rows = layout.shape[2];
  const int64_t row_bytes = layout.shape[3] * ElementSize(op.input(input).dtype);
  const auto* mask = op.input(input).as<std::byte>();
  for (int64_t matrix = 0; matrix < layout.shape[0] * layout.shape[1];
       ++matrix, mask += rows * row_bytes) {
    if (std::memcmp(mask, mask + row_bytes, (rows - 1) * row_bytes) != 0) return false;
  }
  return true;
}

class BlockedAttentionKernel final : public AttentionKernel {
 public:
  BlockedAttentionKernel(const Operation& op, const PrepareOptions& options)
      : geometry_(op), scratch_floats_(BlockedScratchBytes(op, geometry_) / sizeof(float)) {
    const AttentionRoutines& routines = SelectAttentionRoutines(options.isa);
    const bool singly = GoesQueryByQuery(op, geometry_);
    attend_ = singly ? routines.attend_one : routines.attend;
    lanes_ = singly ? 1 : routines.lanes;
    blocks_per_head_ = CeilDiv(geometry_.queries(), singly ? 1 : routines.most_queries);
  }

  void Run(const Operation& op, const RunContext& context) const override {
    if (geometry_.keys() == 0) {
      std::fill_n(op.output(0).as<float>(), op.output(0).count(), 0.0F);
      return;
    }
    geometry_.CheckData(op);
    AttentionGeometry geometry = geometry_;
    if (MaskRowsAreAlike(op, fused::kMask, geometry.mask)) geometry.mask.strides[2] = 0;
    if (MaskRowsAreAlike(op, fused::kFilled, geometry.filled)) geometry.filled.strides[2] = 0;
    if (MaskRowsAreAlike(op, fused::kSecondMask, geometry.second_mask))
      geometry.second_mask.strides[2] = 0;
    const int64_t blocks = geometry.images() * geometry.heads() * blocks_per_head_;
    const int64_t block_cost = geometry.keys() * (geometry.depth() + geometry.value_depth());
    ForEachShare(context.pool, blocks, MinShareItems(block_cost), 1,
                 [&](int64_t begin, int64_t end, int worker) {
                   float* scratch = reinterpret_cast<float*>(context.workspace.data()) +
                                    worker * scratch_floats_;
                   for (int64_t index = begin; index < end; ++index)
                     attend_(Block(op, geometry, index), scratch);
                 });
  }

 private:
  // A head's queries are divided evenly, in whole vectors.
  int64_t FirstQuery(int64_t part) const {
    const int64_t vectors = CeilDiv(geometry_.queries(), lanes_);
    return std::min(geometry_.queries(), vectors * part / blocks_per_head_ * lanes_);
  }

  AttentionBlock Block(const Operation& op, const AttentionGeometry& geometry,
                       int64_t index) const {
    const int64_t part = index % blocks_per_head_;
    const int64_t head = index / blocks_per_head_;
    const int64_t first = FirstQuery(part);
    return geometry.Block(op, head / geometry.heads(), head % geometry.heads(), first,
                          FirstQuery(part + 1) - first);
  }

  AttentionGeometry geometry_;
  int64_t scratch_floats_;
  decltype(AttentionRoutines::attend) attend_;
  int64_t lanes_;
  int64_t blocks_per_head_;
};
static_assert(sizeof(BlockedAttentionKernel) <= AttentionKernel::kBytes);

}  // namespace

std::unique_ptr<Kernel> PrepareBlockedAttention(const Operation& op,
                                                const PrepareOptions& options) {
  return Prepare<BlockedAttentionKernel>(op, options);
}

int64_t BlockedAttentionWorkspace(const Operation& op, const KernelSetup& setup) {
  return CheckedMul(BlockedScratchBytes(op, AttentionGeometry(op)), setup.threads);
}

}  // namespace lamina::cpu
