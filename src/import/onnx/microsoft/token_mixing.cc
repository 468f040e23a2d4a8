// What hybrid language models mix their tokens with, in place of some layers of attention.
#include "import/onnx/microsoft/composites.h"
#include "ops/operands.h"

namespace lamina::onnx {
namespace {

void RefuseStateWindow(const Expansion& e) {
  if (e.attrs().Int("state_window", 0) != 0) ThrowUnsupported("state_window is not supported");
}

// ONNX has since taken both operators over. Each gives its result and its next state.
void AddStandardTwin(Expansion& e, std::string_view op, Attributes attributes) {
  std::vector<Value*> inputs(e.operation().input_count());
  for (int index = 0; index < std::ssize(inputs); ++index) inputs[index] = e.input(index);
  const std::vector<Value*> results = e.AddWithOutputs(2, op, inputs, std::move(attributes));
  e.SetOutput(0, e.Main(results[0]));
  e.SetOutput(1, results[1]);
}

// A depthwise convolution over the state and the input, whose end is the next state.
void ExpandCausalConvWithState(Expansion& e) {
  RefuseStateWindow(e);
  if (e.attrs().Int("ndim", 1) != 1 || e.attrs().Flag("channels_last")) {
    ThrowUnsupported("only the layout [batch, channels, length] is supported");
  }
  const bool activates = ReadChoice(e.operation(), "activation", {"none", "silu", "swish"}) != 0;
  Value* x = e.input(0);
  Value* weights = e.input(1);
  RequireRank(e.operation(), 0, 3);
  RequireRank(e.operation(), 1, 3);
  const int64_t dilation = e.attrs().Int("dilation", 1);
  if (!weights->shape.is_static()) {
    if (dilation != 1) ThrowUnsupported("with a dilation, the shape of the weights must be known");
    return AddStandardTwin(e, "CausalConvWithState", e.AttributesAmong({"activation"}));
  }
  if (dilation < 1 || weights->shape[2] < 1) ThrowInvalid("the kernel or its dilation is empty");
  const int64_t past = CheckedMul(weights->shape[2] - 1, dilation);
  RequireShape(e.operation(), 3, {kUnknownDim, weights->shape[0], past});

  Value* history = nullptr;
  if (e.input(3) != nullptr) {
    history = e.Add("Concat", {e.input(3), x}, {{"axis", int64_t{2}}});
  } else {
    history = e.Add("Pad", {x, e.Ints({0, 0, past, 0, 0, 0})});
  }
  Value* y =
      e.Main(e.Add("Conv", {history, weights, e.input(2)},
                   {{"group", weights->shape[0]}, {"dilations", std::vector<int64_t>{dilation}}}));
  e.SetOutput(0, activates ? e.Add("Mul", {y, e.Add("Sigmoid", {y})}) : y);
  const int64_t end = past > 0 ? INT64_MAX : 0;
  e.SetOutput(1, e.Add("Slice", {history, e.Ints({-past}), e.Ints({end}), e.Ints({2})}));
}

void ExpandLinearAttention(Expansion& e) {
  RefuseStateWindow(e);
  AddStandardTwin(e, "LinearAttention",
                  e.AttributesAmong({"kv_num_heads", "q_num_heads", "scale", "update_rule"}));
}

constexpr Composite kTokenMixingComposites[] = {
    {.name = "com.microsoft.CausalConvWithState",
     .inputs = {2, 4},
     .outputs = {1, 2},
     .attributes = "activation channels_last dilation ndim state_window",
     .expand = ExpandCausalConvWithState},
    {.name = "com.microsoft.LinearAttention",
     .inputs = {3, 6},
     .outputs = {1, 2},
     .attributes = "chunk_size kv_num_heads q_num_heads scale state_window update_rule",
     .expand = ExpandLinearAttention},
};

}  // namespace

std::span<const Composite> TokenMixingComposites() { return kTokenMixingComposites; }

}  // namespace lamina::onnx
