// Files spell quantised networks in two ways. This turns the one with QLinear operators into the
// one with QuantizeLinear and DequantizeLinear, so that only that one needs to be recognised.
#include <algorithm>

#include "compiler/passes/layout/channels_last.h"
#include "compiler/passes/quantized/quantized_values.h"

namespace lamina {
namespace {

constexpr int kEveryOperand = -1;

// Each operand is followed by its scale and zero point.
struct QLinearForm {
  std::string_view op;
  std::string_view float_op;
  int first_operand;
  int operands;
  int output_scale;
  int bias = 0;  // The input that holds it as int32, if any does.
};

constexpr QLinearForm kQLinearForms[] = {
    {"QLinearConv", "Conv", 0, 2, 6, 8},
    {"QLinearMatMul", "MatMul", 0, 2, 6},
    {"com.microsoft.QGemm", "Gemm", 0, 2, 7, 6},
    {"com.microsoft.QLinearAdd", "Add", 0, 2, 6},
    {"com.microsoft.QLinearMul", "Mul", 0, 2, 6},
    {"com.microsoft.QLinearSigmoid", "Sigmoid", 0, 1, 3},
    {"com.microsoft.QLinearLeakyRelu", "LeakyRelu", 0, 1, 3},
    {"com.microsoft.QLinearSoftmax", "Softmax", 0, 1, 3},
    {"com.microsoft.QLinearAveragePool", "AveragePool", 0, 1, 3},
    {"com.microsoft.QLinearGlobalAveragePool", "GlobalAveragePool", 0, 1, 3},
    {"com.microsoft.QLinearWhere", "Where", 1, 2, 7},
    {"com.microsoft.QLinearConcat", "Concat", 2, kEveryOperand, 0},
};

bool IsConstantScale(const Value* scale) {
  return scale->is_constant() && scale->dtype == DType::kFloat32 && scale->shape.rank() <= 1;
}

class QLinearExpander {
 public:
  QLinearExpander(Model& model, Node& node, const QLinearForm& form)
      : model_(model),
        node_(node),
        form_(form),
        operands_(form.operands == kEveryOperand ? node.input_count() / 3 : form.operands),
        has_weights_(form.bias != 0 || form.float_op == "MatMul") {}

  // Only weights may have a scale for each channel.
  bool Applies() const {
    for (int operand = 0; operand < operands_; ++operand) {
      const Value* scale = node_.input(First(operand) + 1);
      const Value* zero_point = node_.input(First(operand) + 2);
      if (!IsConstantScale(scale)) return false;
      const int64_t count = scale->shape.element_count();
      if (count != 1 && (!has_weights_ || operand != 1 || node_.input(First(1))->shape.rank() < 2))
        return false;
      if (zero_point == nullptr) continue;
      if (!zero_point->is_constant() || zero_point->shape.rank() > 1) return false;
      const int64_t zero_points = zero_point->shape.element_count();
      if (zero_points != count && zero_points != 1) return false;
    }
    const Value* output_scale = node_.input(form_.output_scale);
    return (!node_.attrs.Flag("channels_last") || node_.input(0)->shape.rank() > 2) &&
           (output_scale == nullptr || IsConstantScale(output_scale)) &&
           (Bias() == nullptr || (Bias()->is_constant() && BiasFitsScales()));
  }

  void Expand() {
    if (form_.float_op == "Where") return SelectBytes();
    if (MultipliesTwoActivations()) return MultiplyIntegers();
    if (node_.attrs.Flag("channels_last")) MakeChannelsFirst();
    std::vector<Value*> inputs;
    if (form_.first_operand == 1) inputs.push_back(node_.input(0));
    for (int operand = 0; operand < operands_; ++operand) inputs.push_back(Decode(operand));
    if (Bias() != nullptr) inputs.push_back(RealBias());
    EncodeResult();
    const int64_t softmax_opset = node_.attrs.Int("opset", kNewestOpset);
    Attributes attributes = node_.attrs;
    attributes.Erase("channels_last");
    attributes.Erase("opset");
    if (form_.float_op == "Gemm") attributes.Set("beta", attributes.Float("alpha", 1));
    node_.SetOp(form_.float_op, std::move(attributes));
    node_.SetInputs(inputs);
    if (softmax_opset < 13) node_.opset = 12;
  }

 private:
  int First(int operand) const { return form_.first_operand + 3 * operand; }
  Value* Bias() const { return form_.bias != 0 ? node_.input(form_.bias) : nullptr; }

  void SelectBytes() {
    std::vector<Value*> inputs = {node_.input(0)};
    for (int operand = 0; operand < operands_; ++operand) {
      Value* reals = Decode(operand);
      inputs.push_back(
          model_.NewValue(reals->name + ":recoded", node_.output()->dtype, reals->shape));
      InsertConversion(
          node_, &node_, "QuantizeLinear",
          {reals, node_.input(form_.output_scale), node_.input(form_.output_scale + 1)},
          inputs.back(), {{"output_dtype", static_cast<int64_t>(inputs.back()->dtype)}});
    }
    node_.SetOp("Where", {});
    node_.SetInputs(inputs);
  }

  bool MultipliesTwoActivations() const {
    return form_.float_op == "MatMul" && !node_.input(First(1))->is_constant() &&
           node_.input(First(1) + 1)->shape.element_count() == 1;
  }

  void MultiplyIntegers() {
    const auto scale = [this](int operand) {
      return node_.input(First(operand) + 1)->constant.values<float>()[0];
    };
    Value* step = FloatConstant(model_, node_.provenance.name + ":step", {}, scale(0) * scale(1));
    EncodeResult();
    Value* reals = node_.output();
    Value* sums = model_.NewValue(reals->name + ":sums", DType::kInt32, reals->shape);
    node_.SetOutputs({sums});
    InsertConversion(node_, nullptr, "DequantizeLinear", {sums, step}, reals, {});
    const std::vector<Value*> inputs = {node_.input(First(0)), node_.input(First(1)),
                                        node_.input(First(0) + 2), node_.input(First(1) + 2)};
    node_.SetOp("MatMulInteger", {});
    node_.SetInputs(inputs);
  }

  // The transposes cancel against those that take the float operator channels-last again.
  void MakeChannelsFirst() {
    const int rank = node_.input(0)->shape.rank();
    node_.SetInput(0, Emit(model_, node_, node_.provenance.name + ":channels_first", "Transpose",
                           {node_.input(0)}, {{"perm", ToChannelsFirst(rank)}}));
    AppendStage(model_, node_, "Transpose", {}).attrs.SetInts("perm", ToChannelsLast(rank));
    node_.output()->shape = Permuted(node_.output()->shape, ToChannelsFirst(rank));
  }

  bool BiasFitsScales() const {
    const int64_t scales = node_.input(First(1) + 1)->shape.element_count();
    return scales == 1 || (Bias()->shape.rank() > 0 && Bias()->shape.back() == scales);
  }

  Value* Decode(int operand) {
    Value* codes = node_.input(First(operand));
    Value* scale = node_.input(First(operand) + 1);
    Value* zero_point = node_.input(First(operand) + 2);
    if (zero_point != nullptr &&
        scale->shape.element_count() != zero_point->shape.element_count()) {
      zero_point =
          Emit(model_, node_, zero_point->name + ":expanded", "Expand",
               {zero_point, IntsConstant(model_, scale->name + ":shape", scale->shape.dims())});
    }
    const bool channels_lead = form_.float_op == "Conv" || node_.attrs.Flag("transB");
    Value* reals = model_.NewValue(fmt::format("{}:real_input_{}", node_.provenance.name, operand),
                                   DType::kFloat32, codes->shape);
    InsertConversion(node_, &node_, "DequantizeLinear", {codes, scale, zero_point}, reals,
                     {{"axis", int64_t{channels_lead ? 0 : -1}}});
    return reals;
  }

  // The bias counts steps of the product of the two scales.
  Value* RealBias() {
    const TensorView steps = Bias()->view();
    const float input_scale = node_.input(First(0) + 1)->constant.values<float>()[0];
    const std::span<const float> scales = node_.input(First(1) + 1)->constant.values<float>();
    Tensor bias = Tensor::Uninitialized(DType::kFloat32, steps.shape);
    int64_t index = 0;
    for (float& value : bias.values<float>()) {
      value =
          static_cast<float>(steps.DoubleAt(index) * input_scale * scales[index % scales.size()]);
      ++index;
    }
    return model_.NewConstant(Bias()->name + ":real", std::move(bias));
  }

  void EncodeResult() {
    Value* scale = node_.input(form_.output_scale);
    if (scale == nullptr) return;
    Value* codes = node_.output();
    Value* reals = model_.NewValue(codes->name + ":real", DType::kFloat32, codes->shape);
    node_.SetOutputs({reals});
    InsertConversion(node_, nullptr, "QuantizeLinear",
                     {reals, scale, node_.input(form_.output_scale + 1)}, codes,
                     {{"output_dtype", static_cast<int64_t>(codes->dtype)}});
  }

  Model& model_;
  Node& node_;
  const QLinearForm& form_;
  int operands_;
  bool has_weights_;
};

}  // namespace

void ExpandQuantizedOperator(Model& model, Node& node) {
  if (node.op == "com.microsoft.QuantizeLinear") return node.SetOp("QuantizeLinear", node.attrs);
  if (node.op == "com.microsoft.DequantizeLinear")
    return node.SetOp("DequantizeLinear", node.attrs);
  const auto* form =
      std::find_if(std::begin(kQLinearForms), std::end(kQLinearForms),
                   [&node](const QLinearForm& entry) { return entry.op == node.op; });
  if (form == std::end(kQLinearForms)) return;
  QLinearExpander expander(model, node, *form);
  if (expander.Applies()) expander.Expand();
}

}  // namespace lamina
