#include <algorithm>

#include "kernels/cpu/families.h"
#include "kernels/cpu/typed/kernels.h"
#include "kernels/estimates.h"

namespace lamina::cpu {
namespace {

// The first release has the next two, for these operands only, and verifies that.
bool IsFirstPredicate(const Operation& op) {
  const DType dtype = op.input(0).dtype;
  if (dtype == DType::kBool) return op.def->name != "Equal";
  return dtype == DType::kFloat32 || dtype == DType::kInt64;
}

bool IsFirstCast(const Operation& op) {
  using enum DType;
  constexpr std::pair<DType, DType> kCasts[] = {
      {kUint8, kFloat32}, {kInt8, kFloat32}, {kInt16, kFloat32},   {kInt32, kFloat32},
      {kInt64, kFloat32}, {kBool, kFloat32}, {kFloat16, kFloat32}, {kFloat32, kFloat16},
      {kInt32, kInt64},   {kInt64, kInt32},  {kBool, kInt64},      {kInt64, kBool}};
  return std::count(std::begin(kCasts), std::end(kCasts),
                    std::pair(op.input(0).dtype, op.output(0).dtype)) > 0;
}

constexpr Variant PredicateVariant(std::string_view op) {
  return {.id = "elementwise.predicate",
          .op = op,
          .applies = IsFirstPredicate,
          .estimate_ns = PerOutputNs<12>,
          .prepare = PrepareTypedElementwise};
}

// The estimate leaves float32 and bytes to the kernels that are made for them, where there are any.
constexpr Variant TypedVariant(std::string_view op) {
  return {.id = "elementwise.typed",
          .op = op,
          .applies = HasTypedElementwise,
          .estimate_ns = PerOutputNs<48>,
          .in_place_inputs = {0, 1},
          .prepare = PrepareTypedElementwise};
}

constexpr Variant TypedReductionVariant(std::string_view op) {
  return {.id = "reduce.typed",
          .op = op,
          .applies = HasTypedReduction,
          .estimate_ns = PerInputNs<16>,
          .prepare = PrepareTypedReduction};
}

constexpr Variant TypedScanVariant(std::string_view op) {
  return {.id = "reduce.running",
          .op = op,
          .applies = HasTypedScan,
          .estimate_ns = PerInputNs<16>,
          .prepare = PrepareTypedScan};
}

constexpr Variant TypedProductVariant(std::string_view op) {
  return {.id = "matmul.typed",
          .op = op,
          .applies = HasTypedProduct,
          .estimate_ns = PerProductNs<3>,
          .workspace_bytes = TypedProductWorkspaceBytes,
          .prepare = PrepareTypedProduct};
}

constexpr Variant kTypedVariants[] = {
    {.id = "elementwise.select",
     .op = "Where",
     .applies = HasTypedElementwise,
     .estimate_ns = PerOutputNs<12>,
     .in_place_inputs = {1, 2},
     .prepare = PrepareTypedElementwise},
    {.id = "elementwise.cast",
     .op = "Cast",
     .applies = IsFirstCast,
     .estimate_ns = PerOutputNs<12>,
     .prepare = PrepareTypedElementwise},
    PredicateVariant("Equal"),
    PredicateVariant("Less"),
    PredicateVariant("LessOrEqual"),
    PredicateVariant("Greater"),
    PredicateVariant("GreaterOrEqual"),
    PredicateVariant("IsNaN"),
    PredicateVariant("And"),
    PredicateVariant("Or"),
    PredicateVariant("Not"),
    TypedVariant("Abs"),
    TypedVariant("Acos"),
    TypedVariant("Add"),
    TypedVariant("Asin"),
    TypedVariant("Atan"),
    TypedVariant("BitShift"),
    TypedVariant("BitwiseAnd"),
    TypedVariant("BitwiseNot"),
    TypedVariant("BitwiseOr"),
    TypedVariant("BitwiseXor"),
    TypedVariant("Cast"),
    TypedVariant("Clip"),
    TypedVariant("DequantizeLinear"),
    TypedVariant("Div"),
    TypedVariant("Equal"),
    TypedVariant("Exp"),
    TypedVariant("Greater"),
    TypedVariant("GreaterOrEqual"),
    TypedVariant("IsInf"),
    TypedVariant("Less"),
    TypedVariant("LessOrEqual"),
    TypedVariant("Max"),
    TypedVariant("Min"),
    TypedVariant("Mod"),
    TypedVariant("Mul"),
    TypedVariant("Neg"),
    TypedVariant("Pow"),
    TypedVariant("QuantizeLinear"),
    TypedVariant("Relu"),
    TypedVariant("Sigmoid"),
    TypedVariant("Sign"),
    TypedVariant("Sqrt"),
    TypedVariant("Sub"),
    TypedVariant("Tanh"),
    TypedVariant("ThresholdedRelu"),
    TypedVariant("Xor"),
    TypedReductionVariant("ReduceMax"),
    TypedReductionVariant("ReduceMin"),
    TypedReductionVariant("ReduceProd"),
    TypedReductionVariant("ReduceSum"),
    TypedScanVariant("CumProd"),
    TypedScanVariant("CumSum"),
    TypedProductVariant("MatMul"),
    TypedProductVariant("com.microsoft.CDist"),
    {.id = "conv.col2im",
     .op = "Col2Im",
     .applies = HasTypedCol2Im,
     .estimate_ns = PerInputNs<24>,
     .prepare = PrepareTypedCol2Im},
};

}  // namespace

Family<Variant> TypedVariants() { return kFamilyOf<kTypedVariants>; }

}  // namespace lamina::cpu
