#include "kernels/cpu/elementwise/kernels.h"
#include "kernels/cpu/families.h"
#include "kernels/estimates.h"
#include "ops/fused.h"

namespace lamina::cpu {
namespace {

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
};

}  // namespace

Family<Variant> ElementwiseVariants() { return kFamilyOf<kElementwiseVariants>; }

}  // namespace lamina::cpu
