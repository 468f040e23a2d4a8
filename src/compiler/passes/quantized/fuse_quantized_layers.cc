#include <algorithm>
#include <cmath>

#include "compiler/passes/quantized/quantized_values.h"

namespace lamina {
namespace {

// A layer's operands, as the graph has them.
struct QuantizedOperands {
  Value* x = nullptr;
  Value* x_scale = nullptr;
  Value* x_zero_point = nullptr;
  Value* weights = nullptr;
  Value* weight_zero_points = nullptr;
  int channel_axis = 0;  // Of the weights.
  std::vector<float> scales;
  std::vector<float> bias;
  std::vector<Node*> sources;  // Nodes before the layer whose work it takes over.
};

bool IsConvolution(const Node& node) { return node.op.starts_with("Conv"); }

// One number for each channel, if `tensor` broadcasts to that along an axis this far from the end.
std::optional<std::vector<float>> ChannelNumbers(const Tensor& tensor, int64_t channels,
                                                 int from_end) {
  if (!tensor.defined()) return std::nullopt;
  const TensorView view = ViewOf(tensor);
  const bool single = view.count() == 1;
  if (!single && (view.count() != channels || view.rank() < from_end ||
                  view.shape[view.rank() - from_end] != channels)) {
    return std::nullopt;
  }
  std::vector<float> numbers(channels);
  for (int64_t channel = 0; channel < channels; ++channel) {
    numbers[channel] = static_cast<float>(view.DoubleAt(single ? 0 : channel));
  }
  return numbers;
}

// Unsigned weights move down by 128, as their zero points do, and output channels come first.
Tensor SignedWeights(const Tensor& weights, bool transpose) {
  const uint8_t flip = weights.dtype() == DType::kUint8 ? 0x80 : 0;
  const int64_t rows = weights.shape()[0];
  const int64_t columns = weights.size_bytes() / rows;
  Tensor result =
      Tensor::Uninitialized(DType::kInt8, transpose ? Shape{columns, rows} : weights.shape());
  const uint8_t* from = weights.values<uint8_t>().data();
  uint8_t* to = result.values<uint8_t>().data();
  if (!transpose) {
    std::transform(from, from + rows * columns, to, [flip](uint8_t byte) { return byte ^ flip; });
    return result;
  }
  constexpr int64_t kBandRows = 32;  // Few enough that their cache lines stay between columns.
  for (int64_t first = 0; first < rows; first += kBandRows) {
    const int64_t end = std::min(first + kBandRows, rows);
    for (int64_t column = 0; column < columns; ++column) {
      for (int64_t row = first; row < end; ++row)
        to[column * rows + row] = from[row * columns + column] ^ flip;
    }
  }
  return result;
}

class QuantizedLayerFuser {
 public:
  QuantizedLayerFuser(Model& model, Node& node, SignedWeightCache& cache)
      : model_(model), node_(node), cache_(cache) {}

  // Conv, MatMul or Gemm between DequantizeLinears.
  void FuseDequantized() {
    if (ProducerIf(node_.input(0), "DequantizeLinear") == nullptr) return;
    const std::optional<CodedValue> x = CodedValueOf(node_.input(0));
    if (!x) return Decline("its input is not bytes with one constant, usual scale");
    if (node_.attrs.Flag("transA")) return Decline("its input is transposed");
    if (!MatchDequantizedWeights()) return Decline(kUnfitWeights);
    if (!AreUsual(operands_.scales)) return Decline("the scales of its weights are extreme");
    if (!MatchBias()) return Decline("its bias is not one constant per channel");
    operands_.x = x->codes;
    operands_.x_scale = x->dequantize->input(1);
    operands_.x_zero_point = x->dequantize->input(2);
    operands_.sources.push_back(x->dequantize);
    Build();
  }

  // ConvInteger or MatMulInteger, whose result is cast to float and scaled.
  void FuseInteger() {
    operands_ = {.x = node_.input(0),
                 .x_zero_point = node_.input(2),
                 .weights = node_.input(1),
                 .weight_zero_points = node_.input(3),
                 .channel_axis = IsConvolution(node_) ? 0 : 1};
    Node* cast = SoleUserIf(node_.output(), "Cast");
    if (cast == nullptr || cast->output()->dtype != DType::kFloat32) {
      return Decline("its sums are needed as integers");
    }
    if (!WeightsFit()) return Decline(kUnfitWeights);
    if (operands_.x_zero_point != nullptr && !IsOneNumber(*operands_.x_zero_point)) {
      return Decline("its input has more than one zero point");
    }
    operands_.scales.assign(channels(), 1);
    AbsorbConsumer(model_, node_, *cast);
    if (Node* product = SoleUserIf(node_.output(), "Mul");
        product != nullptr && MatchScales(*product)) {
      AbsorbConsumer(model_, node_, *product);
    }
    Build();
  }

 private:
  static constexpr const char* kUnfitWeights =
      "its weights are not constant bytes, of a usual size and scaled by channel";

  void Decline(std::string reason) {
    model_.Decline(node_, "use an integer kernel", std::move(reason));
  }

  // A dead channel's may be as small as it likes.
  static bool AreUsual(const std::vector<float>& scales) {
    const auto is_bounded = [](float scale) { return std::abs(scale) <= kLargestScale; };
    const auto is_usual = [](float scale) { return IsUsualScale(std::abs(scale)); };
    return std::all_of(scales.begin(), scales.end(), is_bounded) &&
           std::any_of(scales.begin(), scales.end(), is_usual);
  }

  static bool IsOneNumber(const Value& value) {
    return value.shape == Shape() || value.shape == Shape{1};
  }

  int64_t channels() const { return operands_.weights->shape[operands_.channel_axis]; }

  bool WeightsFit() const {
    const Value& weights = *operands_.weights;
    const Value* zero_points = operands_.weight_zero_points;
    const int rank = weights.shape.rank();
    return weights.is_constant() && IsByte(weights.dtype) &&
           (IsConvolution(node_) ? rank == 3 || rank == 4 : rank == 2) &&
           weights.shape.element_count() > 0 &&
           weights.shape.element_count() / channels() <= fused::kMaxQuantizedDepth &&
           (zero_points == nullptr || ChannelNumbers(zero_points->constant, channels(), 1));
  }

  bool MatchDequantizedWeights() {
    Value* weights = node_.input(1);
    operands_.channel_axis = IsConvolution(node_) || node_.attrs.Flag("transB") ? 0 : 1;
    Node* transpose = ProducerIf(weights, "Transpose");
    if (transpose != nullptr && PermutationOf(*transpose) == IntVector{1, 0}) {
      operands_.channel_axis = 1 - operands_.channel_axis;
      operands_.sources.push_back(transpose);
      weights = transpose->input(0);
    }
    Node* dequantize = ProducerIf(weights, "DequantizeLinear");
    if (dequantize == nullptr || dequantize->attrs.Int("block_size", 0) != 0) return false;
    operands_.weights = dequantize->input(0);
    operands_.weight_zero_points = dequantize->input(2);
    operands_.sources.push_back(dequantize);
    if (!WeightsFit()) return false;
    const Value* scale = dequantize->input(1);
    std::optional<std::vector<float>> scales = ChannelNumbers(scale->constant, channels(), 1);
    if (!scales) return false;
    operands_.scales = *std::move(scales);
    for (float& factor : operands_.scales) factor *= node_.attrs.Float("alpha", 1);
    return ScalarOf(scale) || NormalizeAxis(dequantize->attrs.Int("axis", 1),
                                            weights->shape.rank()) == operands_.channel_axis;
  }

  bool MatchBias() {
    const Value* given = node_.input(2);
    if (given == nullptr) return true;
    std::optional<std::vector<float>> bias =
        ChannelNumbers(DequantizedConstant(given), channels(), 1);
    if (!bias) return false;
    operands_.bias = *std::move(bias);
    for (float& value : operands_.bias) value *= node_.attrs.Float("beta", 1);
    operands_.sources.push_back(given->producer());
    return true;
  }

  // The numbers of a constant that is broadcast against the result, without adding to its rank.
  std::optional<std::vector<float>> OutputChannelNumbers(const Value* value) const {
    if (value->shape.rank() > std::max(node_.output()->shape.rank(), 1)) return std::nullopt;
    const int from_end = IsConvolution(node_) ? operands_.weights->shape.rank() - 1 : 1;
    return ChannelNumbers(DequantizedConstant(value), channels(), from_end);
  }

  // The factor is the input's scale, the weights' scales, or their product.
  bool MatchScales(const Node& product) {
    Value* factor = OtherInput(product, node_.output());
    Node* both = ProducerIf(factor, "Mul");
    for (int side = 0; both != nullptr && side < 2; ++side) {
      std::optional<std::vector<float>> scales = OutputChannelNumbers(both->input(side));
      if (!scales || !IsOneNumber(*both->input(1 - side))) continue;
      operands_.scales = *std::move(scales);
      operands_.x_scale = both->input(1 - side);
      operands_.sources.push_back(both);
      return true;
    }
    if (std::optional<std::vector<float>> scales = OutputChannelNumbers(factor)) {
      operands_.scales = *std::move(scales);
      return true;
    }
    if (IsOneNumber(*factor)) operands_.x_scale = factor;
    return operands_.x_scale != nullptr;
  }

  void AbsorbBiasAddition() {
    Node* sum = SoleUserIf(node_.output(), "Add");
    if (sum == nullptr || !operands_.bias.empty()) return;
    const Value* addend = OtherInput(*sum, node_.output());
    std::optional<std::vector<float>> bias = OutputChannelNumbers(addend);
    if (!bias) return;
    operands_.bias = *std::move(bias);
    operands_.sources.push_back(addend->producer());
    AbsorbConsumer(model_, node_, *sum);
  }

  Value* ChannelConstant(std::string_view role, DType dtype, const std::vector<float>& numbers) {
    if (numbers.empty()) return nullptr;
    Tensor tensor = Tensor::Uninitialized(dtype, {std::ssize(numbers)});
    for (int64_t index = 0; index < std::ssize(numbers); ++index) {
      StoreFromDouble(dtype, tensor.data(), index, numbers[index]);
    }
    return model_.NewConstant(fmt::format("{}:{}", node_.provenance.name, role), std::move(tensor));
  }

  Value* SignedZeroPoints() {
    const Value* given = operands_.weight_zero_points;
    std::vector<float> numbers(channels(), 0);
    if (given != nullptr)
      numbers = ChannelNumbers(given->constant, channels(), 1).value_or(numbers);
    for (float& number : numbers) number -= operands_.weights->dtype == DType::kUint8 ? 128 : 0;
    if (std::count(numbers.begin(), numbers.end(), 0.0F) == channels()) return nullptr;
    return ChannelConstant("weight_zero_points", DType::kInt8, numbers);
  }

  Value* Weights() {
    Value* given = operands_.weights;
    const bool transpose = operands_.channel_axis == 1;
    if (!transpose && given->dtype == DType::kInt8) return given;
    Value*& made = cache_[{given, transpose}];
    if (made == nullptr)
      made = model_.NewConstant(given->name, SignedWeights(given->constant, transpose));
    return made;
  }

  void Build() {
    AbsorbBiasAddition();
    Value* x_scale = operands_.x_scale;
    if (x_scale == nullptr) x_scale = ChannelConstant("input_scale", DType::kFloat32, {1});
    const std::vector<Value*> inputs = {
        operands_.x,
        Weights(),
        ChannelConstant("bias", DType::kFloat32, operands_.bias),
        nullptr,
        ChannelConstant("weight_scales", DType::kFloat32, operands_.scales),
        SignedZeroPoints(),
        x_scale,
        operands_.x_zero_point};
    const bool convolves = IsConvolution(node_);
    node_.SetOp(convolves ? fused::kQuantizedConv : fused::kQuantizedMatMul,
                convolves ? node_.attrs : Attributes());
    node_.SetInputs(inputs);
    TakeOverWork(model_, node_, operands_.sources);
  }

  Model& model_;
  Node& node_;
  SignedWeightCache& cache_;
  QuantizedOperands operands_;
};

}  // namespace

void FuseQuantizedLayer(Model& model, Node& node, SignedWeightCache& cache) {
  if (node.op == "Conv" || node.op == "MatMul" || node.op == "Gemm") {
    QuantizedLayerFuser(model, node, cache).FuseDequantized();
  } else if (node.op == "ConvInteger" || node.op == "MatMulInteger") {
    QuantizedLayerFuser(model, node, cache).FuseInteger();
  }
}

}  // namespace lamina
