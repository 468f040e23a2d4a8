// Convolutions, products and activations that the graph optimiser has joined.
#include <algorithm>
#include <numeric>

#include "import/onnx/microsoft/composites.h"

namespace lamina::onnx {
namespace {

// The operators that the attribute `activation` can name, with their parameters in order.
struct FusedActivation {
  std::string_view op;
  std::string_view parameters[2];
};

constexpr FusedActivation kFusedActivations[] = {
    {"Relu"},
    {"Sigmoid"},
    {"Tanh"},
    {"Softplus"},
    {"Softsign"},
    {"HardSwish"},
    {"LeakyRelu", {"alpha"}},
    {"Elu", {"alpha"}},
    {"ThresholdedRelu", {"alpha"}},
    {"HardSigmoid", {"alpha", "beta"}},
    {"Selu", {"alpha", "gamma"}},
    {"ScaledTanh", {"alpha", "beta"}},
    {"ParametricSoftplus", {"alpha", "beta"}},
    {"Clip", {"min", "max"}},
};

// FusedConv lists the parameters, and FusedGemm has an attribute for each.
Attributes ActivationParameters(const Attributes& attrs, const FusedActivation& activation) {
  const std::span<const float> listed = attrs.Floats("activation_params");
  Attributes parameters;
  for (size_t index = 0; index < std::size(activation.parameters); ++index) {
    const std::string_view name = activation.parameters[index];
    if (name.empty()) break;
    if (index < listed.size()) parameters.Set(name, listed[index]);
    if (const AttributeValue* own = attrs.Find(fmt::format("activation_{}", name))) {
      parameters.Set(name, *own);
    }
  }
  return parameters;
}

Value* AddFusedActivation(Expansion& e, Value* x) {
  const std::string_view op = e.attrs().String("activation", "");
  if (op.empty()) return x;
  const auto* activation =
      std::find_if(std::begin(kFusedActivations), std::end(kFusedActivations),
                   [op](const FusedActivation& entry) { return entry.op == op; });
  if (activation == std::end(kFusedActivations)) {
    ThrowUnsupported("the activation '{}' is not supported", op);
  }
  const Attributes parameters = ActivationParameters(e.attrs(), *activation);
  const auto scalar = [&](std::string_view name) {
    return e.Scalar(x->dtype, parameters.Float(name));
  };
  if (op == "Clip") return e.Add(op, {x, scalar("min"), scalar("max")});
  if (op == "ScaledTanh" || op == "ParametricSoftplus") {
    Value* inner =
        e.Add(op == "ScaledTanh" ? "Tanh" : "Softplus", {e.Add("Mul", {x, scalar("beta")})});
    return e.Add("Mul", {inner, scalar("alpha")});
  }
  return e.Add(op, {x}, parameters);
}

void ExpandFusedConv(Expansion& e) {
  Value* sums = e.Main(e.Add(
      "Conv", {e.input(0), e.input(1), e.input(2)},
      e.AttributesAmong({"auto_pad", "dilations", "group", "kernel_shape", "pads", "strides"})));
  e.SetOutput(0, AddFusedActivation(e, e.Plus(sums, e.input(3))));
}

void ExpandFusedGemm(Expansion& e) {
  Value* sums = e.Main(e.Add("Gemm", {e.input(0), e.input(1), e.input(2)},
                             e.AttributesAmong({"alpha", "beta", "transA", "transB"})));
  e.SetOutput(0, AddFusedActivation(e, sums));
}

// `batch_is_inside` says that the rows come first, before the batch axes.
Value* AddOperandTranspose(Expansion& e, Value* operand, bool batch_is_inside, bool transposed) {
  if (!batch_is_inside && !transposed) return operand;
  if (!operand->shape.has_rank()) {
    const std::string equation =
        fmt::format("{}->{}", batch_is_inside ? "i...j" : "...ij", transposed ? "...ji" : "...ij");
    return e.Add("Einsum", {operand}, {{"equation", equation}});
  }
  const int rank = operand->shape.rank();
  if (rank < 2) return operand;
  std::vector<int64_t> permutation(rank);
  std::iota(permutation.begin(), permutation.end(), 0);
  if (batch_is_inside)
    std::rotate(permutation.begin(), permutation.begin() + 1, permutation.end() - 1);
  if (transposed) std::swap(permutation[rank - 2], permutation[rank - 1]);
  return e.Transpose(operand, permutation);
}

void ExpandFusedMatMul(Expansion& e) {
  const Attributes& attrs = e.attrs();
  Value* a = AddOperandTranspose(e, e.input(0), attrs.Flag("transBatchA"), attrs.Flag("transA"));
  Value* b = AddOperandTranspose(e, e.input(1), attrs.Flag("transBatchB"), attrs.Flag("transB"));
  Value* product = e.Main(e.Add("MatMul", {a, b}));
  const float alpha = attrs.Float("alpha", 1);
  e.SetOutput(0, alpha == 1 ? product : e.Add("Mul", {product, e.Scalar(product->dtype, alpha)}));
}

void ExpandGelu(Expansion& e) { e.SetOutput(0, e.Add("Gelu", {e.Plus(e.input(0), e.input(1))})); }

void ExpandFastGelu(Expansion& e) {
  e.SetOutput(0, e.Add("Gelu", {e.Plus(e.input(0), e.input(1))}, {{"approximate", "tanh"}}));
}

void ExpandQuickGelu(Expansion& e) {
  Value* x = e.input(0);
  const float alpha = e.attrs().Float("alpha", 1.702F);
  Value* scaled = alpha == 1 ? x : e.Add("Mul", {x, e.Scalar(x->dtype, alpha)});
  e.SetOutput(0, e.Add("Mul", {x, e.Main(e.Add("Sigmoid", {scaled}))}));
}

constexpr Composite kFusedLayerComposites[] = {
    {.name = "com.microsoft.FusedConv",
     .inputs = {2, 4},
     .attributes =
         "activation activation_params auto_pad dilations group kernel_shape pads strides",
     .expand = ExpandFusedConv},
    {.name = "com.microsoft.FusedGemm",
     .inputs = {2, 3},
     .attributes =
         "activation activation_alpha activation_beta activation_gamma alpha beta transA transB",
     .expand = ExpandFusedGemm},
    {.name = "com.microsoft.FusedMatMul",
     .inputs = {2, 2},
     .attributes = "alpha transA transB transBatchA transBatchB",
     .expand = ExpandFusedMatMul},
    {.name = "com.microsoft.TransposeMatMul",
     .inputs = {2, 2},
     .attributes = "alpha transA transB",
     .expand = ExpandFusedMatMul},
    {.name = "com.microsoft.Gelu", .expand = ExpandGelu},
    {.name = "com.microsoft.BiasGelu", .inputs = {2, 2}, .expand = ExpandGelu},
    {.name = "com.microsoft.FastGelu", .inputs = {1, 2}, .expand = ExpandFastGelu},
    {.name = "com.microsoft.QuickGelu", .attributes = "alpha", .expand = ExpandQuickGelu},
};

}  // namespace

std::span<const Composite> FusedLayerComposites() { return kFusedLayerComposites; }

}  // namespace lamina::onnx
