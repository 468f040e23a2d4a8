// The dynamically quantised layers, and the channels-last forms of the statically quantised ones.
#include <algorithm>
#include <numeric>

#include "import/onnx/microsoft/composites.h"
#include "ops/operands.h"

namespace lamina::onnx {
namespace {

CodedMatrix AddDynamicQuantize(Expansion& e, Value* x) {
  const std::vector<Value*> results = e.AddWithOutputs(3, "DynamicQuantizeLinear", {x});
  return {results[0], results[1], results[2]};
}

void ExpandDynamicQuantizeMatMul(Expansion& e) {
  Value* product =
      AddCodedProduct(e, AddDynamicQuantize(e, e.input(0)), {e.input(1), e.input(2), e.input(3)});
  e.SetOutput(0, e.Plus(product, e.input(4)));
}

void ExpandMatMulIntegerToFloat(Expansion& e) {
  Value* product = AddCodedProduct(e, {e.input(0), e.input(2), e.input(4)},
                                   {e.input(1), e.input(3), e.input(5)});
  e.SetOutput(0, e.Plus(product, e.input(6)));
}

// Codes of [directions, inputs, gates] become LSTM's [directions, gates, inputs]. There is a scale
// and a zero point for each direction, or for each of its gates' units.
Value* AddLstmWeights(Expansion& e, int codes, int scale) {
  RequireRank(e.operation(), codes, 3);
  const auto by_column = [&e](int input) {
    return e.Add("Reshape", {e.Cast(e.RequiredInput(input), DType::kFloat32), e.Ints({0, -1, 1})});
  };
  Value* steps = e.Cast(e.Transpose(e.input(codes), {0, 2, 1}), DType::kFloat32);
  return e.Add("Mul", {e.Add("Sub", {steps, by_column(scale + 1)}), by_column(scale)});
}

// ONNX Runtime also rounds the hidden state to 8 bits at each step. Here it stays in float32.
void ExpandDynamicQuantizeLstm(Expansion& e) {
  constexpr int kFirstScale = 8;
  const CodedMatrix x = AddDynamicQuantize(e, e.input(0));
  std::vector<Value*> inputs = {e.Add("DequantizeLinear", {x.codes, x.scale, x.zero_point}),
                                AddLstmWeights(e, 1, kFirstScale),
                                AddLstmWeights(e, 2, kFirstScale + 2)};
  for (int index = 3; index < kFirstScale; ++index) inputs.push_back(e.input(index));
  const int count = e.operation().output_count();
  const std::vector<Value*> results = e.AddWithOutputs(count, "LSTM", inputs, e.attrs());
  for (int index = 0; index < count; ++index) e.SetOutput(index, results[index]);
}

// Applies an operator on channels-first images to one that is channels-last.
Value* AddOnChannelsLast(Expansion& e, int rank, std::string_view op, std::vector<Value*> inputs,
                         Attributes attributes) {
  if (rank < 3) ThrowUnsupported("the number of spatial axes must be known");
  std::vector<int64_t> to_first(rank);
  std::iota(to_first.begin(), to_first.end(), 0);
  std::vector<int64_t> to_last = to_first;
  std::rotate(to_first.begin() + 1, to_first.end() - 1, to_first.end());
  std::rotate(to_last.begin() + 1, to_last.begin() + 2, to_last.end());
  inputs[0] = e.Transpose(inputs[0], to_first);
  return e.Transpose(e.Main(e.Add(op, inputs, std::move(attributes))), to_last);
}

void ExpandQLinearConv(Expansion& e) {
  constexpr int kInputCount = 9;
  std::vector<Value*> inputs(kInputCount);
  for (int index = 0; index < kInputCount; ++index) inputs[index] = e.input(index);
  Attributes attributes = e.attrs();
  attributes.Erase("channels_last");
  const int rank = e.input(3)->shape.rank();
  e.SetOutput(0, e.attrs().Flag("channels_last")
                     ? AddOnChannelsLast(e, rank, "QLinearConv", inputs, attributes)
                     : e.Add("QLinearConv", inputs, attributes));
}

void ExpandNhwcMaxPool(Expansion& e) {
  const int rank = static_cast<int>(e.attrs().Ints("kernel_shape").size()) + 2;
  Attributes attributes = e.attrs();
  attributes.Erase("storage_order");
  e.SetOutput(0, AddOnChannelsLast(e, rank, "MaxPool", {e.input(0)}, attributes));
}

void ExpandQLinearReduceMean(Expansion& e) {
  const std::span<const int64_t> axes = e.attrs().Ints("axes");
  Value* reals = e.Add("DequantizeLinear", {e.input(0), e.input(1), e.input(2)});
  Value* means = e.Main(e.Add("ReduceMean", {reals, e.Ints({axes.begin(), axes.end()})},
                              e.AttributesAmong({"keepdims"})));
  e.SetOutput(0, e.Add("QuantizeLinear", {means, e.RequiredInput(3), e.input(4)},
                       {{"output_dtype", static_cast<int64_t>(e.input(0)->dtype)}}));
}

constexpr Composite kQuantizedComposites[] = {
    {.name = "com.microsoft.DynamicQuantizeMatMul",
     .inputs = {3, 5},
     .expand = ExpandDynamicQuantizeMatMul},
    {.name = "com.microsoft.MatMulIntegerToFloat",
     .inputs = {4, 7},
     .expand = ExpandMatMulIntegerToFloat},
    {.name = "com.microsoft.DynamicQuantizeLSTM",
     .inputs = {3, 12},
     .outputs = {1, 3},
     .attributes = "activation_alpha activation_beta activations clip direction hidden_size "
                   "input_forget layout",
     .expand = ExpandDynamicQuantizeLstm},
    {.name = "com.microsoft.QLinearConv",
     .inputs = {8, 9},
     .attributes = "auto_pad channels_last dilations group kernel_shape pads strides",
     .expand = ExpandQLinearConv},
    {.name = "com.microsoft.NhwcMaxPool",
     .attributes = "auto_pad ceil_mode dilations kernel_shape pads storage_order strides",
     .expand = ExpandNhwcMaxPool},
    {.name = "com.microsoft.QLinearReduceMean",
     .inputs = {2, 5},
     .attributes = "axes keepdims",
     .expand = ExpandQLinearReduceMean},
};

}  // namespace

Value* AddCodedProduct(Expansion& e, const CodedMatrix& a, const CodedMatrix& b) {
  Value* sums = e.Main(e.Add("MatMulInteger", {a.codes, b.codes, a.zero_point, b.zero_point}));
  Value* scale = e.Add("Mul", {e.Cast(a.scale, DType::kFloat32), e.Cast(b.scale, DType::kFloat32)});
  return e.Cast(e.Add("Mul", {e.Cast(sums, DType::kFloat32), scale}), a.scale->dtype);
}

std::span<const Composite> QuantizedComposites() { return kQuantizedComposites; }

}  // namespace lamina::onnx
