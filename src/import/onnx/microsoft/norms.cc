// Layer norms, with the sums and look-ups that come before them in a transformer.
#include "import/onnx/microsoft/composites.h"
#include "ops/operands.h"

namespace lamina::onnx {
namespace {

// The default of every form but SimplifiedLayerNormalization.
Attributes TransformerEpsilon(const Expansion& e) {
  return {{"epsilon", e.attrs().Float("epsilon", 1e-12F)}};
}

// What RMSNormalization multiplies by, before its scale.
Value* AddInverseRms(Expansion& e, Value* x, int64_t axis, float epsilon) {
  Value* wide = IsStorageOnly(x->dtype) ? e.Cast(x, DType::kFloat32) : x;
  Value* end = axis < 0 ? e.Scalar(DType::kInt64, 0) : e.Add("Size", {e.Add("Shape", {x})});
  Value* axes = e.Add("Range", {e.Scalar(DType::kInt64, static_cast<double>(axis)), end,
                                e.Scalar(DType::kInt64, 1)});
  Value* mean = e.Add("ReduceMean", {e.Add("Mul", {wide, wide}), axes});
  return e.Add("Reciprocal", {e.Add("Sqrt", {e.Plus(mean, e.Scalar(wide->dtype, epsilon))})});
}

void ExpandSimplifiedNorm(Expansion& e) {
  e.SetOutput(0, e.Main(e.Add("RMSNormalization", {e.input(0), e.input(1)}, e.attrs())));
  if (e.Wants(1)) {
    e.SetOutput(1, AddInverseRms(e, e.input(0), e.attrs().Int("axis", -1),
                                 e.attrs().Float("epsilon", 1e-5F)));
  }
}

// The bias is added first, so that it can join the product that usually comes before.
Value* AddSkipSum(Expansion& e, Value* bias) {
  constexpr int kSumOutput = 3;
  Value* sum = e.Plus(e.Plus(e.input(0), bias), e.input(1));
  if (e.Wants(kSumOutput)) e.SetOutput(kSumOutput, sum);
  return sum;
}

void ExpandSkipNorm(Expansion& e) {
  const int count = e.Wants(1) || e.Wants(2) ? 3 : 1;
  const std::vector<Value*> results =
      e.AddWithOutputs(count, "LayerNormalization",
                       {AddSkipSum(e, e.input(4)), e.input(2), e.input(3)}, TransformerEpsilon(e));
  e.Main(results[0]);
  for (int index = 0; index < count; ++index) e.SetOutput(index, results[index]);
}

void ExpandSkipSimplifiedNorm(Expansion& e) {
  Value* sum = AddSkipSum(e, e.input(3));
  const Attributes epsilon = TransformerEpsilon(e);
  e.SetOutput(0, e.Main(e.Add("RMSNormalization", {sum, e.input(2)}, epsilon)));
  if (e.Wants(2)) e.SetOutput(2, AddInverseRms(e, sum, -1, epsilon.Float("epsilon")));
}

enum EmbeddingInput {
  kTokenIds,
  kSegmentIds,
  kWordTable,
  kPositionTable,
  kSegmentTable,
  kEmbeddingGamma,
  kEmbeddingBeta,
  kTokenMask,
  kPositionIds,
};

class EmbeddingExpander {
 public:
  EmbeddingExpander(Expansion& e, bool quantized) : e_(e), quantized_(quantized) {}

  void Expand() {
    Value* ids = e_.input(kTokenIds);
    RequireRank(e_.operation(), kTokenIds, 2);
    RequireShape(e_.operation(), kSegmentIds, ids->shape);
    RequireShape(e_.operation(), kTokenMask, ids->shape);
    Value* positions = quantized_ ? nullptr : e_.input(kPositionIds);
    if (positions == nullptr) positions = e_.CountUpTo(e_.Dim(ids, 1));
    Value* words = LookUp(kWordTable, ids);
    Value* sum = e_.Plus(words, LookUp(kPositionTable, positions));
    if (e_.input(kSegmentIds) != nullptr && e_.input(kSegmentTable) != nullptr) {
      sum = e_.Plus(sum, LookUp(kSegmentTable, ShapedLikeIds(kSegmentIds)));
    }
    Value* gamma = Decoded(kEmbeddingGamma, e_.RequiredInput(kEmbeddingGamma));
    Value* beta = Decoded(kEmbeddingBeta, e_.RequiredInput(kEmbeddingBeta));
    e_.SetOutput(0,
                 e_.Main(e_.Add("LayerNormalization", {sum, gamma, beta}, TransformerEpsilon(e_))));
    if (e_.Wants(1)) e_.SetOutput(1, Lengths());
    if (e_.Wants(2)) e_.SetOutput(2, sum);
  }

 private:
  // After the mask come the scales of the five weights, and then their zero points.
  Value* Decoded(int weight, Value* values) {
    if (!quantized_) return values;
    constexpr int kWeightCount = kEmbeddingBeta - kWordTable + 1;
    const int scale = kTokenMask + 1 + weight - kWordTable;
    RequireOneElement(e_.operation(), scale);
    return e_.Add("DequantizeLinear",
                  {values, e_.RequiredInput(scale), e_.input(scale + kWeightCount)});
  }

  Value* LookUp(int table, Value* indices) {
    RequireRank(e_.operation(), table, 2);
    return Decoded(table, e_.Add("Gather", {e_.RequiredInput(table), indices}));
  }

  // Tells the compiler that the open dimensions are the same ones.
  Value* ShapedLikeIds(int input) {
    return e_.Add("Reshape", {e_.input(input), e_.Add("Shape", {e_.input(kTokenIds)})},
                  {{"allowzero", int64_t{1}}});
  }

  // The number of ones in each row of the mask. Without a mask, it is zero.
  Value* Lengths() {
    if (e_.input(kTokenMask) == nullptr) {
      return e_.Add("Expand", {e_.Scalar(DType::kInt32, 0), e_.Dims(e_.input(kTokenIds), 0, 1)});
    }
    Value* mask = ShapedLikeIds(kTokenMask);
    Value* ones = e_.Cast(e_.Add("Equal", {mask, e_.Scalar(mask->dtype, 1)}), DType::kInt32);
    return e_.Add("ReduceSum", {ones, e_.Ints({1})}, {{"keepdims", int64_t{0}}});
  }

  Expansion& e_;
  bool quantized_;
};

constexpr Composite kNormComposites[] = {
    {.name = "SimplifiedLayerNormalization",
     .inputs = {2, 2},
     .outputs = {1, 2},
     .attributes = "axis epsilon stash_type",
     .expand = ExpandSimplifiedNorm},
    {.name = "com.microsoft.SkipLayerNormalization",
     .inputs = {3, 5},
     .outputs = {1, 4},
     .attributes = "epsilon",
     .expand = ExpandSkipNorm},
    {.name = "com.microsoft.SkipSimplifiedLayerNormalization",
     .inputs = {3, 4},
     .outputs = {1, 4},
     .attributes = "epsilon",
     .expand = ExpandSkipSimplifiedNorm},
    {.name = "com.microsoft.EmbedLayerNormalization",
     .inputs = {1, 9},
     .outputs = {1, 3},
     .attributes = "epsilon mask_index_type",
     .expand = [](Expansion& e) { EmbeddingExpander(e, /*quantized=*/false).Expand(); }},
    {.name = "com.microsoft.QEmbedLayerNormalization",
     .inputs = {1, 18},
     .outputs = {1, 2},
     .attributes = "epsilon mask_index_type",
     .expand = [](Expansion& e) { EmbeddingExpander(e, /*quantized=*/true).Expand(); }},
};

}  // namespace

std::span<const Composite> NormComposites() { return kNormComposites; }

}  // namespace lamina::onnx
