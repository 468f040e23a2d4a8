#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <tuple>

#include "compiler/keys.h"
#include "compiler/passes/narrow/narrow_form.h"
#include "compiler/passes/passes.h"
#include "compiler/rewrite.h"
#include "kernels/cpu/matmul/gemm.h"
#include "ops/forms/narrow.h"
#include "ops/forms/recurrent.h"

namespace lamina {
namespace {

constexpr const char* kWideningCause = "the weights are stored narrow";
constexpr std::array kOperandRoles = {":codes", ":scales", ":zero_points"};

// Merged factors round differently, and so does a product that was made in float16.
bool GivesSameBits(const Value& weights) {
  const auto [scales, zero_points] = weights.narrow->StoredCoefficients();
  const std::array operands = {weights.narrow->codes, scales, zero_points};
  const Tensor widened = Evaluate(GetOp(fused::kWiden), kNewestOpset, {}, operands)[0];
  return weights.dtype == DType::kFloat32 &&
         std::memcmp(widened.data(), weights.constant.data(), widened.size_bytes()) == 0;
}

// Whether panels of this many columns are not much larger than the weights themselves.
bool FillsPanels(int64_t columns) {
  return 2 * RoundUp(columns, cpu::kPanelColumns) <= 3 * columns;
}

// Of a recurrent layer, whose directions may share their scales or have one each.
NarrowForm WithScalesForEachRow(NarrowForm form) {
  if (form.coefficient_shape().element_count() == 1) return form;
  const Shape& shape = form.codes.shape();
  const std::array operands = {form.scales,
                               Tensor::Zeros(DType::kFloat64, {shape[0], shape[1], 1})};
  form.scales = Evaluate(GetOp("Sub"), kNewestOpset, {}, operands)[0];
  return form;
}

class WeightNarrower {
 public:
  explicit WeightNarrower(Model& model) : model_(model) {
    model.ForEachNode([this](Node& node) {
      for (Value* input : node.inputs()) {
        if (input == nullptr || !input->is_constant() || input->constant.is_deferred()) continue;
        Stored(input->constant) = input;
      }
    });
  }

  void Visit(Node& node) {
    if (node.def == nullptr || node.device != DeviceKind::kCpu || NarrowCell(node)) return;
    for (int index = 0; index < node.input_count(); ++index) {
      Value* weights = node.input(index);
      if (!MayNarrow(weights)) continue;
      if (index == 0 && NarrowGather(node)) return;
      if (index != fused::kNarrowCodes || !NarrowLayer(node)) WidenBefore(node, index);
    }
  }

 private:
  bool MayNarrow(const Value* weights) const {
    return weights != nullptr && weights->narrow != nullptr && IsFloat(weights->dtype) &&
           (!model_.exact || GivesSameBits(*weights));
  }

  Value*& Stored(const Tensor& tensor) {
    return stored_[{tensor.data(), tensor.dtype(), tensor.shape().ToString()}];
  }

  // Layers that share codes go on doing so, whatever their scales.
  Value* CodesFor(const Value& weights, const NarrowForm& form) {
    Value*& codes = Stored(form.codes);
    if (codes == nullptr) codes = model_.NewConstant(weights.name + kOperandRoles[0], form.codes);
    return codes;
  }

  // The inputs of lamina.Widen, with the last two in `shape`.
  std::vector<Value*> Operands(const Value& weights, const NarrowForm& form, const Shape& shape) {
    const auto constant = [&](const Tensor& tensor, const char* role) -> Value* {
      if (!tensor.defined()) return nullptr;
      Value*& shared = coefficients_[TensorKey(tensor.Reshaped(shape))];
      if (shared == nullptr)
        shared = model_.NewConstant(weights.name + role, tensor.Reshaped(shape));
      return shared;
    };
    const auto [scales, zero_points] = form.StoredCoefficients();
    std::vector<Value*> operands = {CodesFor(weights, form), constant(scales, kOperandRoles[1]),
                                    constant(zero_points, kOperandRoles[2])};
    while (operands.back() == nullptr) operands.pop_back();
    return operands;
  }

  // Dense convolutions and products widen their weights a tile at a time.
  bool NarrowLayer(Node& layer) {
    const Value& weights = *layer.input(fused::kNarrowCodes);
    const bool convolves = layer.op == fused::kConv;
    if (convolves ? !FillsPanels(weights.shape[0] / layer.attrs.Int("group", 1))
                  : layer.op != fused::kMatMul || weights.shape.rank() != 2 ||
                        layer.attrs.Flag("transpose_a")) {
      return false;
    }
    const std::optional<NarrowForm> form = FormWithAlpha(layer);
    if (!form) return false;
    const Shape coefficients = form->coefficient_shape();
    const int64_t channels = coefficients[convolves || layer.attrs.Flag("transpose_b") ? 0 : 1];
    if (coefficients.element_count() != channels) return false;

    Attributes attributes = layer.attrs;
    attributes.Erase("alpha");
    attributes.Erase("transpose_a");
    layer.SetOp(convolves ? fused::kNarrowConv : fused::kNarrowMatMul, std::move(attributes));
    SetCodes(layer, fused::kNarrowCodes, fused::kNarrowScales, *form);
    return true;
  }

  bool NarrowCell(Node& cell) {
    if (cell.op != "RNN" && cell.op != "GRU" && cell.op != "LSTM") return false;
    NodeOperands operands(cell);
    if (!Recurrence::Read(operands.operation()).IsOrdinary(operands.operation())) return false;
    std::map<int, NarrowForm> forms;
    for (const int input : {kRnnWeights, kRnnRecurrentWeights}) {
      const Value* weights = cell.input(input);
      if (!MayNarrow(weights)) return false;
      const std::optional<NarrowForm> form = weights->narrow->Reshaped(weights->shape);
      if (!form || form->coefficient_shape().back() != 1) return false;
      forms[input] = WithScalesForEachRow(*form);
    }
    Attributes attributes = cell.attrs;
    for (const char* unused :
         {"activations", "activation_alpha", "activation_beta", "clip", "input_forget"}) {
      attributes.Erase(unused);
    }
    cell.SetOp("lamina.Narrow" + cell.op, std::move(attributes));
    for (const auto& [input, form] : forms) {
      SetCodes(cell, input, fused::RecurrentScalesInput(input), form);
    }
    return true;
  }

  void SetCodes(Node& layer, int codes_input, int scales_input, const NarrowForm& form) {
    const std::vector<Value*> operands =
        Operands(*layer.input(codes_input), form, form.coefficient_shape());
    layer.SetInput(codes_input, operands[0]);
    for (int index = 1; index < std::ssize(operands); ++index) {
      layer.SetInput(scales_input + index - 1, operands[index]);
    }
  }

  static std::optional<NarrowForm> FormWithAlpha(const Node& layer) {
    const Value& weights = *layer.input(fused::kNarrowCodes);
    const float alpha = layer.attrs.Float("alpha", 1);
    return weights.narrow->Scaled(weights.shape, Tensor::Copy(DType::kFloat32, {}, &alpha));
  }

  // Only the rows that are read are widened.
  bool NarrowGather(Node& gather) {
    if (gather.op != "Gather" || !gather.input(1)->shape.has_rank()) return false;
    const Value& table = *gather.input(0);
    const NarrowForm form = table.narrow->Reshaped(table.shape).value_or(*table.narrow);
    const Shape& shape = form.codes.shape();
    const int axis = NormalizeAxis(gather.attrs.Int("axis", 0), table.shape.rank());
    if (axis >= shape.rank() || SubShape(shape, 0, axis + 1) != SubShape(table.shape, 0, axis + 1))
      return false;

    Value* indices = gather.input(1);
    const Shape coefficients = form.coefficient_shape();
    const bool varies = coefficients[axis] > 1;
    const int leading = axis + indices->shape.rank();
    Shape of_rows = SubShape(coefficients, 0, axis);
    while (of_rows.rank() < leading) of_rows.push_back(1);
    if (leading + shape.rank() - axis - 1 > Shape::kMaxRank) return false;
    for (int rest = axis + 1; rest < shape.rank(); ++rest) of_rows.push_back(coefficients[rest]);

    const Attributes along = {{"axis", int64_t{axis}}};
    std::vector<Value*> operands = Operands(table, form, varies ? coefficients : of_rows);
    Value* result = gather.output();
    for (size_t index = 0; index < (varies ? operands.size() : 1); ++index) {
      if (operands[index] == nullptr) continue;
      operands[index] = Insert(gather, result->name + kOperandRoles[index], "Gather",
                               {operands[index], indices}, along);
    }
    IntVector target(leading, 0);
    target.insert(target.end(), table.shape.begin() + axis + 1, table.shape.end());
    Value* rows = Widened(gather, result->name + ":widened", operands, table.dtype,
                          shape == table.shape ? std::nullopt : std::optional(target));
    TakePlaceOf(gather, *rows->producer());
    return true;
  }

  // `last` gives the node's result, and answers for its layers.
  static void TakePlaceOf(Node& node, Node& last) {
    Value* result = node.output();
    last.provenance = node.provenance;
    last.SetOutputs({result});
    node.graph().Remove(&node);
  }

  void WidenBefore(Node& node, int input) {
    const Value& weights = *node.input(input);
    // Biases and the scales of norms are small beside the weights that they go with.
    if (*std::max_element(weights.shape.begin(), weights.shape.end()) ==
        weights.shape.element_count()) {
      return;
    }
    const NarrowForm form = weights.narrow->Reshaped(weights.shape).value_or(*weights.narrow);
    std::optional<IntVector> target;
    if (form.codes.shape() != weights.shape) target = ReshapeTargetFor(weights.shape);
    node.SetInput(
        input, Widened(node, fmt::format("{}:weights_{}", node.provenance.name, input),
                       Operands(weights, form, form.coefficient_shape()), weights.dtype, target));
  }

  Value* Widened(Node& user, const std::string& name, const std::vector<Value*>& operands,
                 DType dtype, const std::optional<IntVector>& target) {
    Value* weights = Insert(user, name, fused::kWiden, operands);
    if (target) {
      weights = Insert(user, name + ":reshaped", "Reshape",
                       {weights, IntsConstant(model_, name + ":shape", *target)});
    }
    if (dtype == DType::kFloat32) return weights;
    return Insert(user, name + ":rounded", "Cast", {weights},
                  {{"to", static_cast<int64_t>(dtype)}});
  }

  // Unlike Emit, it does not fold.
  Value* Insert(Node& user, const std::string& name, std::string_view op,
                const std::vector<Value*>& inputs, Attributes attributes = {}) {
    Value* output = model_.NewValue(name);
    Node& node = *user.graph().Insert(&user, op, inputs, {output}, std::move(attributes));
    node.provenance = {.name = name, .cause = kWideningCause};
    node.numerics.denormals = user.numerics.denormals;
    InferNode(node);
    return output;
  }

  Model& model_;
  std::map<std::tuple<const void*, DType, std::string>, Value*> stored_;
  std::map<std::string, Value*> coefficients_;  // By their contents.
};

}  // namespace

void KeepWeightsNarrow(Model& model) {
  WeightNarrower narrower(model);
  model.ForEachNode([&narrower](Node& node) { narrower.Visit(node); });
}

}  // namespace lamina
