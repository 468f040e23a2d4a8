// Operators that mix tokens through a state of fixed size, in place of attention over all of them.
#include <algorithm>
#include <cmath>

#include "ops/activation.h"
#include "ops/families/families.h"
#include "ops/families/math/layer_rules.h"
#include "ops/families/sequence_models/heads.h"
#include "ops/iteration.h"

namespace lamina {
namespace {

enum LinearAttentionInput { kLinQ, kLinK, kLinV, kLinState, kLinDecay, kLinBeta };

class LinearAttention {
 public:
  explicit LinearAttention(const Operation& op)
      : op_(op),
        query_(SplitHeads(op, ShapeOfRank(op, kLinQ, 3), "q_num_heads")),
        key_(SplitHeads(op, ShapeOfRank(op, kLinK, 3), "kv_num_heads")),
        value_(SplitHeads(op, ShapeOfRank(op, kLinV, 3), "kv_num_heads")),
        group_(QueriesPerKeyHead(query_.shape[1], key_.shape[1])),
        batch_(MergeDims(query_.shape[0], key_.shape[0], "the batch size")),
        steps_(MergeDims(query_.shape[2], key_.shape[2], "the length")),
        heads_(key_.shape[1]),
        key_depth_(MergeDims(query_.shape[3], key_.shape[3], "the head size")),
        value_depth_(value_.shape[3]) {}

  void Infer() const {
    const DType dtype = RequireFloats(op_, {kLinK, kLinV, kLinDecay, kLinBeta});
    const int rule = ReadChoice(op_, "update_rule", {"gated_delta", "gated", "delta", "linear"});
    if (op_.has_input(kLinDecay) != (rule < 2) || op_.has_input(kLinBeta) != (rule % 2 == 0)) {
      ThrowInvalid("the inputs decay and beta do not fit the update_rule");
    }
    RequireShape(op_, kLinV, {batch_, steps_, kUnknownDim});
    RequirePerToken(kLinDecay, MulDims(heads_, key_depth_));
    RequirePerToken(kLinBeta, 1);
    const Shape state = {batch_, heads_, key_depth_, value_depth_};
    RequireType(op_, kLinState, kFloatTypes);
    RequireShape(op_, kLinState, state);
    SetOutput(op_, 0, dtype, {batch_, steps_, MulDims(query_.shape[1], value_depth_)});
    SetOutput(op_, 1, op_.has_input(kLinState) ? op_.input(kLinState).dtype : dtype, state);
  }

  void Run(Workspace workspace) const {
    const int64_t size = key_depth_ * value_depth_;
    const std::span<double> state = workspace.Take<double>(size);
    for (int64_t block = 0; block < batch_ * heads_; ++block) {
      for (int64_t k = 0; k < size; ++k) {
        state[k] = op_.has_input(kLinState) ? op_.input(kLinState).DoubleAt(block * size + k) : 0;
      }
      for (int64_t step = 0; step < steps_; ++step) {
        for (int64_t column = 0; column < value_depth_; ++column) {
          Advance(block / heads_, block % heads_, step, column,
                  state.data() + (size > 0 ? column : 0));
        }
      }
      for (int64_t k = 0; k < size; ++k) WriteOutput(op_, 1, block * size + k, state[k]);
    }
  }

  int64_t workspace_bytes() const {
    return Workspace::BytesFor<double>(CheckedMul(key_depth_, value_depth_));
  }
  double flops() const { return 2.0 * op_.output(1).count() * steps_ * (3.0 + group_); }

 private:
  // The input has one value for each head of each token, or `other_width` for each token.
  void RequirePerToken(int input, int64_t other_width) const {
    const bool per_head = MayBeEqual(ShapeOfRank(op_, input, 3)[2], heads_);
    RequireShape(op_, input, {batch_, steps_, per_head ? heads_ : other_width});
  }

  // Decay or beta, for one row of a head's state.
  double PerToken(int input, int64_t token, int64_t head, int64_t row) const {
    const int64_t width = op_.input(input).shape[2];
    const int64_t index =
        width == heads_ ? head : (input == kLinBeta ? 0 : head * key_depth_ + row);
    return op_.input(input).DoubleAt(token * width + index);
  }

  // The columns of the state are independent of one another.
  void Advance(int64_t image, int64_t head, int64_t step, int64_t column, double* state) const {
    const int64_t token = image * steps_ + step;
    const auto key = [&](int64_t row) {
      return op_.input(kLinK).DoubleAt(key_.Index(image, head, step, row));
    };
    double recalled = 0;
    for (int64_t row = 0; row < key_depth_; ++row) {
      double& cell = state[row * value_depth_];
      if (op_.has_input(kLinDecay)) cell *= std::exp(PerToken(kLinDecay, token, head, row));
      recalled += cell * key(row);
    }
    double value = op_.input(kLinV).DoubleAt(value_.Index(image, head, step, column));
    if (op_.has_input(kLinBeta)) value = PerToken(kLinBeta, token, head, 0) * (value - recalled);
    for (int64_t row = 0; row < key_depth_; ++row) state[row * value_depth_] += key(row) * value;

    const float declared = op_.attrs->Float("scale", 0);
    const double scale = declared != 0 ? declared : 1 / std::sqrt(static_cast<double>(key_depth_));
    for (int64_t reader = head * group_; reader < (head + 1) * group_; ++reader) {
      double sum = 0;
      for (int64_t row = 0; row < key_depth_; ++row) {
        sum += op_.input(kLinQ).DoubleAt(query_.Index(image, reader, step, row)) *
               state[row * value_depth_];
      }
      WriteOutput(op_, 0, (token * query_.shape[1] + reader) * value_depth_ + column, scale * sum);
    }
  }

  const Operation& op_;
  HeadLayout query_;
  HeadLayout key_;
  HeadLayout value_;
  int64_t group_;
  int64_t batch_;
  int64_t steps_;
  int64_t heads_;
  int64_t key_depth_;
  int64_t value_depth_;
};

Activation CausalConvActivation(const Operation& op) {
  const bool none = ReadChoice(op, "activation", {"none", "silu", "swish"}) == 0;
  return {none ? ActivationKind::kNone : ActivationKind::kSilu};
}

void InferCausalConv(const Operation& op) {
  CausalConvActivation(op);
  const Shape x = ShapeOfRank(op, 0, 3);
  const int64_t taps = ShapeOfRank(op, 1, 3)[2];
  if (taps == 0) ThrowInvalid("the kernel is empty");
  const Shape state = {x[0], x[1], IsKnown(taps) ? taps - 1 : kUnknownDim};
  RequireShape(op, 1, {x[1], 1, taps});
  RequireShape(op, 2, {x[1]});
  RequireShape(op, 3, state);
  SetOutput(op, 0, RequireFloats(op), x);
  SetOutput(op, 1, op.input(0).dtype, state);
}

void RunCausalConv(const Operation& op, Workspace /*workspace*/) {
  const Shape& shape = op.input(0).shape;
  const int64_t length = shape[2];
  const int64_t past = op.input(1).shape[2] - 1;
  const Activation activation = CausalConvActivation(op);
  for (int64_t line = 0; line < shape[0] * shape[1]; ++line) {
    const int64_t channel = line % shape[1];
    const auto history = [&](int64_t time) {
      if (time >= past) return op.input(0).DoubleAt(line * length + time - past);
      return op.has_input(3) ? op.input(3).DoubleAt(line * past + time) : 0;
    };
    for (int64_t time = 0; time < length; ++time) {
      double sum = op.has_input(2) ? op.input(2).DoubleAt(channel) : 0;
      for (int64_t tap = 0; tap <= past; ++tap) {
        sum += history(time + tap) * op.input(1).DoubleAt(channel * (past + 1) + tap);
      }
      WriteOutput(op, 0, line * length + time, activation.Apply(sum));
    }
    for (int64_t time = 0; time < past; ++time) {
      WriteOutput(op, 1, line * past + time, history(length + time));
    }
  }
}

constexpr OpDef kTokenMixingOps[] = {
    {.name = "LinearAttention",
     .since_opset = 27,
     .inputs = {3, 6},
     .outputs = {2, 2},
     .attributes = "chunk_size kv_num_heads q_num_heads scale update_rule",
     .infer = [](const Operation& op) { LinearAttention(op).Infer(); },
     .run = [](const Operation& op, Workspace workspace) { LinearAttention(op).Run(workspace); },
     .workspace_bytes = [](const Operation& op) { return LinearAttention(op).workspace_bytes(); },
     .flops = [](const Operation& op) { return LinearAttention(op).flops(); }},
    {.name = "CausalConvWithState",
     .since_opset = 27,
     .inputs = {2, 4},
     .outputs = {2, 2},
     .attributes = "activation",
     .infer = InferCausalConv,
     .run = RunCausalConv,
     .flops = [](const Operation& op) { return 2 * OneFlopPerOutput(op) * op.input(1).shape[2]; }},
};

}  // namespace

Family<OpDef> TokenMixingOps() { return kFamilyOf<kTokenMixingOps>; }

}  // namespace lamina
