#include <cstring>

#include "kernels/cpu/attention/kernels.h"
#include "kernels/cpu/attention/routines.h"
#include "kernels/cpu/shares.h"

namespace lamina::cpu {
namespace {

class RotaryEmbeddingKernel final : public Kernel {
 public:
  RotaryEmbeddingKernel(const Operation& op, const PrepareOptions& options)
      : layout_(SplitHeads(op, op.input(kRotaryX).shape, "num_heads")),
        tokens_{layout_.shape[0], layout_.shape[2]},
        pairs_(RotatedPairs(op, layout_.shape[3])) {
    const RotaryRoutines& routines = SelectRotaryRoutines(options.isa);
    rotate_ = op.attrs->Flag("interleaved") ? routines.rotate_neighbours : routines.rotate_halves;
  }

  void Run(const Operation& op, const RunContext& context) const override {
    const TensorView& x = op.input(kRotaryX);
    auto* out = op.output(0).as<float>();
    const int64_t tokens = tokens_[0] * tokens_[1];
    // A position that is out of range throws here, and not on another thread.
    for (int64_t token = 0; token < tokens; ++token) RotaryRow(op, tokens_, token);
    if (2 * pairs_ < layout_.shape[3] && out != x.data) std::memcpy(out, x.data, x.size_bytes());
    ForEachShare(context.pool, tokens, MinShareItems(layout_.shape[1] * pairs_), 1,
                 [&](int64_t begin, int64_t end, int /*worker*/) {
                   for (int64_t token = begin; token < end; ++token) {
                     const int64_t start =
                         layout_.Index(token / tokens_[1], 0, token % tokens_[1], 0);
                     const int64_t angles = RotaryRow(op, tokens_, token) * pairs_;
                     rotate_({.in = x.as<float>() + start,
                              .out = out + start,
                              .heads = layout_.shape[1],
                              .head_stride = layout_.strides[1],
                              .pairs = pairs_,
                              .cosines = op.input(kRotaryCos).as<float>() + angles,
                              .sines = op.input(kRotarySin).as<float>() + angles});
                   }
                 });
  }

 private:
  HeadLayout layout_;
  Shape tokens_;
  int64_t pairs_;
  decltype(RotaryRoutines::rotate_halves) rotate_;
};

class RotateHalvesKernel final : public Kernel {
 public:
  RotateHalvesKernel(const Operation& op, const PrepareOptions& options)
      : shape_(op.input(kRotaryX).shape),
        strides_(DenseStrides(shape_)),
        cosine_strides_(StridesOf(op.input(kRotaryCos), shape_)),
        sine_strides_(StridesOf(op.input(kRotarySin), shape_)),
        routines_(SelectRotaryRoutines(options.isa)) {
    // The heads are whichever axis has the same angles throughout.
    for (int axis = 0; axis < 3; ++axis) {
      if (cosine_strides_[axis] != 0 || sine_strides_[axis] != 0 || shape_[axis] <= heads_)
        continue;
      head_axis_ = axis;
      heads_ = shape_[axis];
    }
    if (heads_ > 1) shape_[head_axis_] = 1;
  }

  void Run(const Operation& op, const RunContext& context) const override {
    ForEachShare(context.pool, shape_[0] * shape_[1] * shape_[2], MinShareItems(heads_ * shape_[3]),
                 1, [&](int64_t begin, int64_t end, int /*worker*/) {
                   for (int64_t token = begin; token < end; ++token) Rotate(op, token);
                 });
  }

 private:
  void Rotate(const Operation& op, int64_t token) const {
    const int64_t at[] = {token / shape_[2] / shape_[1], token / shape_[2] % shape_[1],
                          token % shape_[2]};
    const auto start = [&at](const TensorView& tensor, const Shape& strides) {
      return tensor.as<float>() + at[0] * strides[0] + at[1] * strides[1] + at[2] * strides[2];
    };
    routines_.rotate_halves({.in = start(op.input(kRotaryX), strides_),
                             .out = start(op.output(0), strides_),
                             .heads = heads_,
                             .head_stride = strides_[head_axis_],
                             .pairs = shape_[3] / 2,
                             .cosines = start(op.input(kRotaryCos), cosine_strides_),
                             .sines = start(op.input(kRotarySin), sine_strides_),
                             .second_angles = shape_[3] / 2});
  }

  Shape shape_;  // Without the heads.
  Shape strides_;
  Shape cosine_strides_;
  Shape sine_strides_;
  const RotaryRoutines& routines_;
  int head_axis_ = 0;
  int64_t heads_ = 1;
};

}  // namespace

std::unique_ptr<Kernel> PrepareRotaryEmbedding(const Operation& op, const PrepareOptions& options) {
  return Prepare<RotaryEmbeddingKernel>(op, options);
}

std::unique_ptr<Kernel> PrepareRotateHalves(const Operation& op, const PrepareOptions& options) {
  return Prepare<RotateHalvesKernel>(op, options);
}

}  // namespace lamina::cpu
