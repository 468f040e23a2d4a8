#include "kernels/cpu/elementwise/kernels.h"
#include "kernels/cpu/families.h"
#include "kernels/estimates.h"
#include "ops/fused.h"

namespace lamina::cpu {
namespace {

constexpr Variant PredicateVariant(std::string_view op) {
  return {.id = "elementwise.predicate",
          .op = op,
          .applies = HasMaskKernel,
          .estimate_ns = PerOutputNs<12>,
          .prepare = PrepareMaskKernel};
}

constexpr Variant FunctionVariant(std::string_view op) {
  return {.id = "elementwise.function",
          .op = op,
          .shortcut = op == "Pow" ? Shortcut::kApproximates : Shortcut::kNone,
          .applies = HasUnaryFunction,
          .estimate_ns = PerOutputNs<32>,
          .in_place_inputs = {0},
          .prepare = PrepareUnaryFunction};
}

constexpr Variant kElementwiseVariants[] = {
    {.id = "elementwise.chain",
     .op = fused::kElementwise,
     .applies = [](const Operation&) { return true; },
     .estimate_ns = PerOutputNs<12>,
     .in_place_inputs = InputSet::All(),
     .pitched_inputs = InputSet::All(),
     .pitched_output = true,
     .computes_rows = true,
     .prepare = PrepareElementwiseChain},
    {.id = "elementwise.select",
     .op = "Where",
     .applies = HasMaskKernel,
     .estimate_ns = PerOutputNs<12>,
     .in_place_inputs = {1, 2},
     .prepare = PrepareMaskKernel},
    PredicateVariant("Equal"),
    PredicateVariant("Less"),
    PredicateVariant("LessOrEqual"),
    PredicateVariant("Greater"),
    PredicateVariant("GreaterOrEqual"),
    PredicateVariant("IsNaN"),
    PredicateVariant("And"),
    PredicateVariant("Or"),
    PredicateVariant("Not"),
    FunctionVariant("Softplus"),
    FunctionVariant("Mish"),
    FunctionVariant("Softsign"),
    FunctionVariant("Elu"),
    FunctionVariant("Selu"),
    FunctionVariant("Celu"),
    FunctionVariant("Sin"),
    FunctionVariant("Cos"),
    FunctionVariant("Floor"),
    FunctionVariant("Ceil"),
    FunctionVariant("Round"),
    FunctionVariant("Pow"),
    FunctionVariant("Clip"),
    {.id = "elementwise.cast",
     .op = "Cast",
     .applies = HasTunedCast,
     .estimate_ns = PerOutputNs<12>,
     .prepare = PrepareCast},
};

}  // namespace

std::span<const Variant> ElementwiseVariants() { return kElementwiseVariants; }

}  // namespace lamina::cpu
