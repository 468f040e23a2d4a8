// Moves the work of a quantised graph onto integer kernels. Every QuantizeLinear keeps its effect,
// so the results are the graph's own, but for values within rounding error of a tie.
#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "compiler/passes/layout/channels_last.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/quantized/quantized_values.h"
#include "compiler/passes/recognize/activation_of.h"

namespace lamina {
namespace {

// Lets `compare` read the bytes as the float model's tensor. A file that has only the bytes names
// them after it, by the convention of ONNX Runtime's quantiser.
void DescribeCodes(Node& quantize) {
  const std::optional<Quantizer> quantizer = UniformQuantizerOf(&quantize);
  if (!quantizer || quantize.op != "QuantizeLinear") return;
  constexpr std::string_view kSuffix = "_quantized";
  const Value& reals = *quantize.input(0);
  Value& codes = *quantize.output();
  std::string name = reals.name;
  if (!reals.in_source && codes.name.ends_with(kSuffix)) {
    name = codes.name.substr(0, codes.name.size() - kSuffix.size());
  }
  codes.quantization = {quantizer->scale, quantizer->zero_point, name};
}

// Whether it gives the same result on codes as on the values that they stand for.
bool CommutesWithDecoding(const Node& node) {
  if (node.def == nullptr || node.outputs().empty()) return false;
  if (node.op == "Resize") {
    return node.attrs.String("mode", "nearest") == "nearest" &&
           node.attrs.String("coordinate_transformation_mode", "") != "tf_crop_and_resize";
  }
  if (node.op == "MaxPool") return node.outputs().size() == 1;
  return node.op == "Transpose" || node.op == "Slice" || node.op == "Split" ||
         node.op == "DepthToSpace" || (node.def->is_view && node.op != "Dropout");
}

// Has a Pad fill with a code, if one stands for exactly its value.
bool PadWithCode(Model& model, Node& pad, const Quantizer& quantizer) {
  const std::optional<double> fill = pad.input(2) != nullptr ? ScalarOf(pad.input(2)) : 0;
  if (pad.input(1) == nullptr || !fill) return false;
  const int32_t code = quantizer.Encode(static_cast<float>(*fill));
  if (quantizer.Decode(code) != *fill) return false;
  Tensor scalar = Tensor::Uninitialized(quantizer.dtype, {});
  StoreFromDouble(quantizer.dtype, scalar.data(), 0, code);
  pad.SetInput(2, model.NewConstant(pad.provenance.name + ":fill", std::move(scalar)));
  return true;
}

// Has the node move the codes, and dequantises its results instead.
void SinkDequantize(Model& model, Node& node, const CodedValue& coded) {
  const std::vector<Value*> reals = node.outputs();
  std::vector<Value*> codes;
  for (const Value* real : reals) {
    codes.push_back(model.NewValue(real->name + ":quantized", coded.quantizer.dtype, real->shape));
    codes.back()->quantization = {coded.quantizer.scale, coded.quantizer.zero_point, real->name};
  }
  node.SetInput(0, coded.codes);
  node.SetOutputs(codes);
  Node* last = nullptr;
  for (size_t index = 0; index < reals.size(); ++index) {
    last = &InsertConversion(node, nullptr, "DequantizeLinear",
                             {codes[index], coded.dequantize->input(1), coded.dequantize->input(2)},
                             reals[index]);
    const Provenance& original = coded.dequantize->provenance;
    last->provenance.shared_layers =
        original.layers.empty() ? original.shared_layers : original.layers;
  }
  TakeOverWork(model, *last, {coded.dequantize});
}

// Quantises a Concat's inputs rather than its result. Most of those conversions then cancel.
void HoistQuantizeAboveConcat(Model& model, Node& concat) {
  Node* quantize = SoleUserIf(concat.output(), "QuantizeLinear");
  const auto is_coded = [](const Value* input) { return CodedValueOf(input).has_value(); };
  if (!UniformQuantizerOf(quantize) ||
      std::none_of(concat.inputs().begin(), concat.inputs().end(), is_coded)) {
    return;
  }
  for (int index = 0; index < concat.input_count(); ++index) {
    Value* part = concat.input(index);
    Value* codes = model.NewValue(fmt::format("{}:input_{}", concat.provenance.name, index),
                                  quantize->output()->dtype, part->shape);
    DescribeCodes(InsertConversion(concat, &concat, "QuantizeLinear",
                                   {part, quantize->input(1), quantize->input(2)}, codes,
                                   quantize->attrs));
    concat.SetInput(index, codes);
  }
  AbsorbConsumer(model, concat, *quantize);
}

void MoveCodesInsteadOfReals(Model& model, Node& node) {
  if (node.op == "Concat") return HoistQuantizeAboveConcat(model, node);
  const std::optional<CodedValue> coded = CodedValueOf(node.input(0));
  if (!coded || coded->codes->is_constant()) return;
  if (node.op == "Pad" ? PadWithCode(model, node, coded->quantizer) : CommutesWithDecoding(node)) {
    return SinkDequantize(model, node, *coded);
  }
  if (node.op != "Shape") return;
  node.SetInput(0, coded->codes);
  if (coded->dequantize->output()->uses().empty()) model.Drop(coded->dequantize, "alias");
}

bool IsSpatialMean(const Node& node) {
  const int rank = node.input(0)->shape.rank();
  if (rank != 3 && rank != 4) return false;
  if (node.op != "ReduceMean") return node.op == "AveragePool" || node.op == "GlobalAveragePool";
  IntVector axes = ListOperand(node, "axes", 1).value_or(IntVector());
  for (int64_t& axis : axes) axis = NormalizeAxis(axis, rank);
  std::sort(axes.begin(), axes.end());
  return node.attrs.Flag("keepdims", true) && axes == (rank == 3 ? IntVector{2} : IntVector{2, 3});
}

// Makes a sum, product or average of dequantised tensors read their codes.
bool ReadCodesDirectly(Model& model, Node& node) {
  const bool binary = node.op == "Add" || node.op == "Mul";
  if (!binary && (node.input(0) == nullptr || !IsSpatialMean(node))) return false;
  Attributes attributes = node.op == "AveragePool" ? node.attrs : Attributes();
  std::vector<Value*> codes;
  std::vector<Node*> conversions;
  for (int index = 0; index < (binary ? 2 : 1); ++index) {
    const std::optional<CodedValue> coded = CodedValueOf(node.input(index));
    if (!coded) return false;
    coded->quantizer.Write(attributes, index == 0 ? 'a' : 'b');
    codes.push_back(coded->codes);
    conversions.push_back(coded->dequantize);
  }
  const std::string_view op = node.op == "Add" ? fused::kQuantizedAdd : fused::kQuantizedMul;
  node.SetOp(binary ? op : fused::kQuantizedAveragePool, std::move(attributes));
  node.SetInputs(codes);
  TakeOverWork(model, node, conversions);
  return true;
}

// With scales such as 1 and 6, results fall exactly on ties. The kernels multiply by the ratio of
// the scales, which keeps those only if it is exact.
bool WouldMissTies(const Node& anchor, const Quantizer& quantizer) {
  const auto mantissa = [](double scale) {
    int exponent = 0;
    return std::frexp(scale, &exponent);
  };
  const auto is_short = [&](double scale) { return std::fmod(mantissa(scale), 1.0 / 256) == 0; };
  const bool is_layer = anchor.op == fused::kQuantizedConv || anchor.op == fused::kQuantizedMatMul;
  const std::optional<CodedValue> coded = CodedValueOf(anchor.input(0));
  std::optional<double> input_scale =
      is_layer ? ScalarOf(anchor.input(fused::kQuantXScale)) : std::nullopt;
  if (coded) input_scale = coded->quantizer.scale;
  return input_scale && is_short(*input_scale) && is_short(quantizer.scale) &&
         mantissa(quantizer.scale) != 0.5;
}

// Has whatever computes a QuantizeLinear's input, perhaps through a clip, write the codes itself.
void FuseIntoProducer(Model& model, Node& quantize, const Quantizer& quantizer) {
  const auto exclusive_producer = [](const Node& user) {
    Node* producer = user.input(0)->producer();
    return producer != nullptr ? ExclusiveProducerIf(user.input(0), producer->op, user) : nullptr;
  };
  Node* anchor = exclusive_producer(quantize);
  if (anchor == nullptr) return;
  Node* clip = nullptr;
  const Activation activation = ActivationOf(*anchor).value_or(Activation{});
  if (activation.kind == ActivationKind::kClip) {
    clip = std::exchange(anchor, exclusive_producer(*anchor));
  }
  if (anchor == nullptr) return;
  if (WouldMissTies(*anchor, quantizer)) {
    model.Decline(quantize, "quantise in the layer before", "its scale puts results on exact ties");
    return;
  }
  if (anchor->op != fused::kQuantizedConv && anchor->op != fused::kQuantizedMatMul &&
      !ReadCodesDirectly(model, *anchor)) {
    return;
  }
  if (clip != nullptr) {
    activation.Write(anchor->attrs);
    AbsorbConsumer(model, *anchor, *clip);
  }
  quantizer.Write(anchor->attrs, 'y');
  AbsorbConsumer(model, *anchor, quantize);
}

// A first layer reads the few planes of an image as they are, unless the model has just made them
// out of a channels-last one.
bool ReadsPlanes(const Node& conv) {
  constexpr int64_t kMostPlanes = 4;
  const Value* x = conv.input(fused::kQuantX);
  const Shape& weights = conv.input(fused::kQuantWeights)->shape;
  if (x->producer() != nullptr && x->producer()->op.ends_with("QuantizeLinear"))
    x = x->producer()->input(0);
  return weights.rank() == 4 && weights[1] > 1 && weights[1] <= kMostPlanes &&
         conv.attrs.Int("group", 1) == 1 && ChannelsLastSource(x) == nullptr;
}

bool TakesQuantizedImage(const Node& node) {
  return node.op == fused::kQuantizedConv || node.op == fused::kQuantizedAveragePool;
}

void WrapQuantizedImage(Model& model, Node& node) {
  const bool convolves = node.op == fused::kQuantizedConv;
  const int rank = node.input(convolves ? fused::kQuantWeights : fused::kQuantX)->shape.rank();
  if (convolves && ReadsPlanes(node)) {
    node.attrs.Set("planar_input", int64_t{1});
  } else {
    MakeInputChannelsLast(model, node, 0, rank);
  }
  MakeOutputChannelsLast(model, node, 0, rank);
}

}  // namespace

void FuseQuantized(Model& model) {
  // The pass runs again after operators are restated. What it made before is channels-last already.
  std::unordered_set<const Node*> wrapped;
  model.ForEachNode([&](const Node& node) {
    if (TakesQuantizedImage(node)) wrapped.insert(&node);
  });
  model.ForEachNode([&](Node& node) { ExpandQuantizedOperator(model, node); });
  model.ForEachNode([](Node& node) { DescribeCodes(node); });
  model.ForEachNode([&](Node& node) { MoveCodesInsteadOfReals(model, node); });
  SignedWeightCache weights;
  model.ForEachNode([&](Node& node) { FuseQuantizedLayer(model, node, weights); });
  model.ForEachNode([&](Node& node) {
    const std::optional<Quantizer> quantizer = UniformQuantizerOf(&node);
    if (!quantizer || node.op != "QuantizeLinear" || TabulateQuantized(model, node)) return;
    FuseIntoProducer(model, node, *quantizer);
  });
  model.ForEachNode([&](Node& node) {
    if (!wrapped.contains(&node)) FoldPadBefore(model, node);
  });
  model.ForEachNode([&](Node& node) {
    if (TakesQuantizedImage(node) && !wrapped.contains(&node)) WrapQuantizedImage(model, node);
  });
  RemoveDeadNodes(model, "alias");
}

}  // namespace lamina
