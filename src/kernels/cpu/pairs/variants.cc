#include "kernels/cpu/families.h"
#include "kernels/cpu/matmul/copying_product.h"
#include "kernels/cpu/narrow/operands.h"
#include "kernels/cpu/pairs/pairs.h"

namespace lamina::cpu {
namespace {

bool IsRoundableProduct(const Operation& op) {
  return HasRoundableWeights(op) && op.input(fused::kMatMulB).shape.rank() == 2 &&
         !op.attrs->Flag("transpose_a");
}

PackedLayout LayoutOfPairs(const Operation& op) {
  PackedLayout layout = LayoutOfMatrix(op);
  layout.depth = PairsIn(layout.depth);
  return layout;
}

template <DType kType>
void PackProductPairs(const Operation& op, int input, std::span<std::byte> packed,
                      Workspace /*scratch*/) {
  if (input != fused::kMatMulB) return;
  const PackedLayout matrix = LayoutOfMatrix(op);
  const bool transposed = op.attrs->Flag("transpose_b");
  const int64_t row_pitch = transposed ? 1 : matrix.columns;
  const auto offsets_of_row = [&](int64_t row) {
    const int64_t first = 2 * row * row_pitch;
    return std::array{first, 2 * row + 1 < matrix.depth ? first + row_pitch : kNoPartner};
  };
  const float alpha = op.attrs->Float("alpha", 1);
  Codes weights = CodesOf(op);
  if (alpha != 1) weights.scales = &alpha;  // Only a product without scales has one.
  PackPairs(kType, weights, LayoutOfPairs(op), offsets_of_row, transposed ? matrix.depth : 1,
            packed.data());
}

int64_t RoundedProductWorkspace(const Operation& op, const KernelSetup& setup) {
  return Workspace::BytesFor<float>(LayoutOfPairs(op).rounded_floats(RowsOfProduct(op)) *
                                    setup.threads);
}

template <DType kType>
std::unique_ptr<Kernel> PrepareRoundedProduct(const Operation& op, const PrepareOptions& options) {
  Gemm form{.layout = LayoutOfPairs(op), .factors = kType};
  form.a_copy.floats_per_thread = form.layout.rounded_floats(RowsOfProduct(op));
  return std::make_unique<CopyingProductKernel>(op, SelectPairGemmRoutines(options.isa).multiply,
                                                form);
}

template <DType kType>
double RoundedProductNs(const Operation& op, Processor processor) {
  const PackedLayout layout = LayoutOfPairs(op);
  return std::max(PairProductsNs(kType, TypicalFlops(op) / 4, processor),
                  StreamNs(static_cast<double>(layout.bytes()))) +
         RoundingNs(kType, TypicalElements(op.input(fused::kMatMulA)), processor);
}

template <DType kType>
constexpr Variant RoundedProductVariant(bool is_narrow) {
  return PairsVariant({.id = kType == DType::kBFloat16 ? "matmul.bfloat16" : "matmul.float16",
                       .applies = IsRoundableProduct,
                       .estimate_ns = RoundedProductNs<kType>,
                       .workspace_bytes = RoundedProductWorkspace,
                       .packed_bytes =
                           [](const Operation& op, int input) {
                             return input == fused::kMatMulB ? LayoutOfPairs(op).bytes() : 0;
                           },
                       .pack = PackProductPairs<kType>,
                       .packing_attributes = "alpha transpose_b",
                       .in_place_inputs = {fused::kMatMulResidual},
                       .pitched_inputs = {fused::kMatMulResidual},
                       .pitched_output = true,
                       .computes_rows = !is_narrow,
                       .prepare = PrepareRoundedProduct<kType>},
                      is_narrow ? fused::kNarrowMatMul : fused::kMatMul, kType);
}

constexpr Variant kRoundedProductVariants[] = {
    RoundedProductVariant<DType::kBFloat16>(false), RoundedProductVariant<DType::kBFloat16>(true),
    RoundedProductVariant<DType::kFloat16>(false), RoundedProductVariant<DType::kFloat16>(true)};

}  // namespace

Family<Variant> PairVariants() { return kFamilyOf<kRoundedProductVariants>; }

}  // namespace lamina::cpu
