#include "compiler/passes/passes.h"
#include "compiler/passes/recognize/lower_gemm.h"
#include "compiler/rewrite.h"
#include "ops/fused.h"

namespace lamina {
namespace {

constexpr std::string_view kTuneProduct = "use a tuned product";

void AbsorbOperandTranspose(Model& model, Node& product, int input, std::string_view attribute) {
  Node* transpose = ProducerIf(product.input(input), "Transpose");
  const int rank = product.input(input)->shape.rank();
  if (transpose == nullptr || rank < 2 || PermutationOf(*transpose) != LastTwoSwapped(rank)) return;
  product.attrs.Set(attribute, int64_t{product.attrs.Flag(attribute) ? 0 : 1});
  product.SetInput(input, transpose->input(0));
  if (transpose->output()->uses().empty()) model.Absorb(&product, transpose);
}

// A vector is multiplied as a matrix of one row or column.
bool LowerMatMul(Model& model, Node& product) {
  const int rank_a = product.input(0)->shape.rank();
  const int rank_b = product.input(1)->shape.rank();
  if (rank_a == 0 || rank_b == 0) return model.Decline(product, kTuneProduct, "a rank is unknown");
  if (rank_a + rank_b == 2)
    return model.Decline(product, kTuneProduct, "both operands are vectors");
  product.SetOp(fused::kMatMul);
  if (rank_a > 1 && rank_b > 1) return true;
  const int vector = rank_a == 1 ? 0 : 1;
  const std::string& name = product.output()->name;
  Value* axis = IntsConstant(model, name + ":axes", IntVector{vector - 2});
  product.SetInput(
      vector, Emit(model, product, name + ":matrix", "Unsqueeze", {product.input(vector), axis}));
  AppendStage(model, product, "Squeeze", {axis});
  InferNode(product);
  return true;
}

}  // namespace

void LowerGemm(Model& model, Node& gemm) {
  Value* bias = gemm.input(2);
  const float beta = gemm.attrs.Float("beta", 1);
  if (bias != nullptr && beta != 1) {
    Value* factor = FloatConstant(model, gemm.output()->name + ":beta", {}, beta);
    bias = beta == 0 ? nullptr
                     : Emit(model, gemm, gemm.output()->name + ":bias", "Mul", {bias, factor});
  }
  const float alpha = gemm.attrs.Float("alpha", 1);
  gemm.SetOp(fused::kMatMul, {{"transpose_a", gemm.attrs.Int("transA", 0)},
                              {"transpose_b", gemm.attrs.Int("transB", 0)}});
  gemm.SetInputs({gemm.input(0), gemm.input(1)});
  if (bias != nullptr) AppendStage(model, gemm, "Add", {bias});
  if (alpha != 1) {
    AppendStage(model, gemm, "Mul",
                {FloatConstant(model, gemm.output()->name + ":alpha", {}, alpha)});
  }
}

void LowerMatMuls(Model& model) {
  model.ForEachNode([&](Node& node) {
    if (node.op != "Gemm" && node.op != "MatMul") return;
    if (node.output()->dtype != DType::kFloat32) {
      model.Decline(node, kTuneProduct, "it is not in float32");
      return;
    }
    if (node.op == "Gemm") {
      LowerGemm(model, node);
    } else if (!LowerMatMul(model, node)) {
      return;
    }
    AbsorbOperandTranspose(model, node, fused::kMatMulA, "transpose_a");
    AbsorbOperandTranspose(model, node, fused::kMatMulB, "transpose_b");
  });
}

}  // namespace lamina
