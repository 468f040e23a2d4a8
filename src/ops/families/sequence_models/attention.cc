#include <algorithm>
#include <cmath>

#include "ops/families/families.h"
#include "ops/families/math/layer_rules.h"
#include "ops/families/sequence_models/heads.h"
#include "ops/forms/softmax.h"
#include "ops/iteration.h"

namespace lamina {
namespace {

enum OnnxAttentionInput { kAttnQ, kAttnK, kAttnV, kAttnMask, kAttnPastK, kAttnPastV, kAttnLengths };
enum OnnxAttentionOutput { kAttnY, kAttnPresentK, kAttnPresentV, kAttnScores };
enum ScoreStage { kAfterProduct, kAfterCap, kAfterMask, kAfterSoftmax };

// The keys or the values: those of the past, followed by the new ones.
class CachedHeads {
 public:
  CachedHeads(const Operation& op, int input, int past_input)
      : fresh_(op.input(input)),
        past_(op.has_input(past_input) ? &op.input(past_input) : nullptr),
        layout_(SplitHeads(op, fresh_.shape, "kv_num_heads")),
        past_length_(past_ != nullptr ? ShapeOfRank(op, past_input, 4)[2] : 0) {
    RequireSameType(op, past_input, input);
    RequireShape(op, past_input, WithLength(past_length_));
  }

  int64_t past_length() const { return past_length_; }
  Shape shape() const { return WithLength(AddDims(past_length_, layout_.shape[2])); }

  double At(int64_t image, int64_t head, int64_t row, int64_t column) const {
    const Shape& shape = layout_.shape;
    if (row >= past_length_) {
      return fresh_.DoubleAt(layout_.Index(image, head, row - past_length_, column));
    }
    return past_->DoubleAt(((image * shape[1] + head) * past_length_ + row) * shape[3] + column);
  }

  void WriteTo(const Operation& op, int output) const {
    if (!op.has_output(output)) return;
    int64_t index = 0;
    ForEachIndex(shape(), [&](const Shape& at) {
      WriteOutput(op, output, index++, At(at[0], at[1], at[2], at[3]));
    });
  }

 private:
  Shape WithLength(int64_t length) const {
    return {layout_.shape[0], layout_.shape[1], length, layout_.shape[3]};
  }

  const TensorView& fresh_;
  const TensorView* past_;
  HeadLayout layout_;
  int64_t past_length_;
};

class OnnxAttention {
 public:
  explicit OnnxAttention(const Operation& op)
      : op_(op),
        query_(SplitHeads(op, op.input(kAttnQ).shape, "q_num_heads")),
        keys_(op, kAttnK, kAttnPastK),
        values_(op, kAttnV, kAttnPastV),
        stage_(op.attrs->Int("qk_matmul_output_mode", 0)) {
    const Shape keys = keys_.shape();
    MergeShapes(SubShape(keys, 0, 3), SubShape(values_.shape(), 0, 3));
    MergeDims(query_.shape[3], keys[3], "the head size");
    group_ = QueriesPerKeyHead(query_.shape[1], keys[1]);
    scores_ = {MergeDims(query_.shape[0], keys[0], "the batch size"), query_.shape[1],
               query_.shape[2], keys[2]};
  }

  void Infer() const {
    const DType dtype = RequireFloats(op_, {kAttnK});
    RequireType(op_, kAttnV, kFloatTypes);
    RequireType(op_, kAttnLengths, {DType::kInt64});
    RequireShape(op_, kAttnLengths, {scores_[0]});
    if (op_.has_input(kAttnPastK) != op_.has_input(kAttnPastV)) {
      ThrowInvalid("past_key and past_value must be given together");
    }
    if (stage_ < kAfterProduct || stage_ > kAfterSoftmax) {
      ThrowInvalid("qk_matmul_output_mode is {}, and must be from 0 to 3", stage_);
    }
    RequireBroadcastsTo(op_, kAttnMask, MaskedScores());
    SetOutput(op_, kAttnY, dtype, JoinHeads(ResultShape(), op_.input(kAttnQ).rank()));
    SetOutput(op_, kAttnPresentK, dtype, keys_.shape());
    SetOutput(op_, kAttnPresentV, op_.input(kAttnV).dtype, values_.shape());
    SetOutput(op_, kAttnScores, dtype, scores_);
  }

  void Run(Workspace workspace) const {
    keys_.WriteTo(op_, kAttnPresentK);
    values_.WriteTo(op_, kAttnPresentV);
    const HeadLayout result = SplitHeads(op_, op_.output(kAttnY).shape, "q_num_heads");
    const std::span<double> weights = workspace.Take<double>(scores_[3]);
    ForEachIndex(SubShape(scores_, 0, 3), [&](const Shape& at) {
      Weigh(at, weights);
      for (int64_t column = 0; column < result.shape[3]; ++column) {
        double sum = 0;
        for (int64_t key = 0; key < scores_[3]; ++key) {
          sum += weights[key] * values_.At(at[0], at[1] / group_, key, column);
        }
        WriteOutput(op_, kAttnY, result.Index(at[0], at[1], at[2], column), sum);
      }
    });
  }

  int64_t workspace_bytes() const { return Workspace::BytesFor<double>(scores_[3]); }
  double flops() const {
    return 2.0 * scores_.element_count() *
           (static_cast<double>(query_.shape[3]) + ResultShape()[3]);
  }

 private:
  Shape ResultShape() const { return {scores_[0], scores_[1], scores_[2], values_.shape()[3]}; }

  // The scores that the mask covers. Since opset 24 it may stop short, and hides the other keys.
  Shape MaskedScores() const {
    Shape covered = scores_;
    if (op_.opset >= 24 && op_.has_input(kAttnMask) && op_.input(kAttnMask).rank() > 0) {
      const int64_t length = op_.input(kAttnMask).shape.back();
      if (!IsKnown(covered[3]) || length < covered[3]) covered[3] = length;
    }
    return covered;
  }

  // What is added to the score of query `at` for `key`.
  double Bias(const Shape& at, int64_t key, const Shape& covered) const {
    if (op_.attrs->Flag("is_causal") && key > at[2] + keys_.past_length()) return -HUGE_VAL;
    if (op_.has_input(kAttnLengths) && key >= op_.input(kAttnLengths).IntAt(at[0]))
      return -HUGE_VAL;
    if (!op_.has_input(kAttnMask)) return 0;
    if (key >= covered[3]) return -HUGE_VAL;
    const TensorView& mask = op_.input(kAttnMask);
    const double value =
        mask.DoubleAt(BroadcastSource(mask.shape, covered, Row(at) * covered[3] + key));
    if (mask.dtype != DType::kBool) return value;
    return value != 0 ? 0 : -HUGE_VAL;
  }

  void Weigh(const Shape& at, std::span<double> weights) const {
    const int64_t depth = query_.shape[3];
    const double scale = op_.attrs->Float("scale", 1 / std::sqrt(static_cast<float>(depth)));
    const double cap = op_.attrs->Float("softcap", 0);
    const Shape covered = MaskedScores();
    const auto report = [&](ScoreStage stage, int64_t key) {
      if (stage == stage_) WriteOutput(op_, kAttnScores, Row(at) * scores_[3] + key, weights[key]);
    };
    for (int64_t key = 0; key < scores_[3]; ++key) {
      double& score = weights[key] = 0;
      for (int64_t column = 0; column < depth; ++column) {
        score += op_.input(kAttnQ).DoubleAt(query_.Index(at[0], at[1], at[2], column)) *
                 keys_.At(at[0], at[1] / group_, key, column) * scale;
      }
      report(kAfterProduct, key);
      if (cap > 0) score = cap * std::tanh(score / cap);
      report(kAfterCap, key);
      score += Bias(at, key, covered);
      report(kAfterMask, key);
    }
    SoftmaxOfVisibleKeys(weights);
    for (int64_t key = 0; key < scores_[3]; ++key) report(kAfterSoftmax, key);
  }

  int64_t Row(const Shape& at) const { return (at[0] * scores_[1] + at[1]) * scores_[2] + at[2]; }

  const Operation& op_;
  HeadLayout query_;
  CachedHeads keys_;
  CachedHeads values_;
  int64_t stage_;
  int64_t group_;
  Shape scores_;  // [batch, heads, queries, keys]
};

constexpr OpDef kAttentionOps[] = {
    {.name = "Attention",
     .since_opset = 23,
     .inputs = {3, 7},
     .outputs = {1, 4},
     .attributes = "is_causal kv_num_heads q_num_heads qk_matmul_output_mode scale softcap "
                   "softmax_precision",
     .infer = [](const Operation& op) { OnnxAttention(op).Infer(); },
     .run = [](const Operation& op, Workspace workspace) { OnnxAttention(op).Run(workspace); },
     .workspace_bytes = [](const Operation& op) { return OnnxAttention(op).workspace_bytes(); },
     .flops = [](const Operation& op) { return OnnxAttention(op).flops(); }},
};

}  // namespace

Family<OpDef> AttentionOps() { return kFamilyOf<kAttentionOps>; }

}  // namespace lamina
