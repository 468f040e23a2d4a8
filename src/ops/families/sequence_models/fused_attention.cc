#include <algorithm>
#include <cmath>

#include "ops/families/families.h"
#include "ops/families/math/layer_rules.h"
#include "ops/forms/attention_layout.h"
#include "ops/forms/softmax.h"
#include "ops/fused.h"

namespace lamina {
namespace {

Shape HeadPermutation(const Operation& op, std::string_view name) {
  const Shape identity = {0, 1, 2, 3};
  if (!op.attrs->Has(name)) return identity;
  const std::span<const int64_t> axes = op.attrs->Ints(name);
  if (!std::is_permutation(axes.begin(), axes.end(), identity.begin(), identity.end())) {
    ThrowInvalid("{} is not a permutation of four axes", name);
  }
  return Shape(axes);
}

HeadLayout PermutedLayout(const Shape& stored, const Shape& permutation) {
  HeadLayout layout{Permuted(stored, permutation.dims()), FilledShape(4, 0)};
  if (!stored.is_static()) return layout;
  const Shape strides = Permuted(DenseStrides(stored), permutation.dims());
  for (int axis = 0; axis < 4; ++axis) {
    if (layout.shape[axis] != 1) layout.strides[axis] = strides[axis];
  }
  return layout;
}

void InferFusedAttention(const Operation& op) {
  RequireFloat32s(op);
  op.attrs->Float("scale", 1);
  const Shape query = AttentionInputLayout(op, fused::kQuery).shape;
  const Shape key = AttentionInputLayout(op, fused::kKey).shape;
  const Shape value = AttentionInputLayout(op, fused::kValue).shape;
  MergeDims(query[3], key[3], "the depth of queries and keys");
  ReadZeroedRows(op);
  const Shape heads =
      Broadcast(Broadcast(SubShape(query, 0, 2), SubShape(key, 0, 2)), SubShape(value, 0, 2));
  if (op.has_input(fused::kMask) && op.input(fused::kMask).rank() > 4) {
    ThrowInvalid("the mask has more than four axes");
  }
  const Shape scores = Broadcast({heads[0], heads[1], query[2], key[2]},
                                 AttentionInputLayout(op, fused::kMask).shape);
  MergeDims(scores[3], value[2], "the number of keys");
  SetOutput(
      op, 0, DType::kFloat32,
      Permuted({scores[0], scores[1], scores[2], value[3]}, HeadPermutation(op, "y_perm").dims()));
}

void RunFusedAttention(const Operation& op, Workspace workspace) {
  const HeadLayout query = AttentionInputLayout(op, fused::kQuery);
  const HeadLayout key = AttentionInputLayout(op, fused::kKey);
  const HeadLayout value = AttentionInputLayout(op, fused::kValue);
  const HeadLayout mask = AttentionInputLayout(op, fused::kMask);
  const HeadLayout result = AttentionOutputLayout(op);
  const double scale = op.attrs->Float("scale", 1);
  const fused::ZeroedRows zeroed = ReadZeroedRows(op);
  const int64_t keys = value.shape[2];
  const std::span<double> weights = workspace.Take<double>(keys);

  const auto attend = [&](int64_t image, int64_t head, int64_t row) {
    const auto read = [&](int input, const HeadLayout& layout, int64_t i, int64_t j) -> double {
      return op.input(input).as<float>()[layout.Index(image, head, i, j)];
    };
    for (int64_t k = 0; k < keys; ++k) {
      double score = 0;
      for (int64_t d = 0; d < key.shape[3]; ++d) {
        score += read(fused::kQuery, query, row, d) * read(fused::kKey, key, k, d);
      }
      score *= scale;
      // Rounded as the unfused graph would, where a large mask swallows the score.
      if (op.has_input(fused::kMask)) {
        score = static_cast<float>(score + read(fused::kMask, mask, row, k));
      }
      weights[k] = score;
    }
    zeroed == fused::ZeroedRows::kNone ? SoftmaxInPlace(weights) : SoftmaxOfVisibleKeys(weights);
    if (zeroed == fused::ZeroedRows::kEveryNan) {
      std::replace_if(
          weights.begin(), weights.end(), [](double p) { return std::isnan(p); }, 0.0);
    }
    for (int64_t d = 0; d < value.shape[3]; ++d) {
      double sum = 0;
      for (int64_t k = 0; k < keys; ++k) sum += weights[k] * read(fused::kValue, value, k, d);
      op.output(0).as<float>()[result.Index(image, head, row, d)] = static_cast<float>(sum);
    }
  };
  for (int64_t image = 0; image < result.shape[0]; ++image) {
    for (int64_t head = 0; head < result.shape[1]; ++head) {
      for (int64_t row = 0; row < result.shape[2]; ++row) attend(image, head, row);
    }
  }
}

int64_t FusedAttentionWorkspace(const Operation& op) {
  return Workspace::BytesFor<double>(AttentionInputLayout(op, fused::kValue).shape[2]);
}

double FusedAttentionFlops(const Operation& op) {
  const Shape key = AttentionInputLayout(op, fused::kKey).shape;
  const Shape result = AttentionOutputLayout(op).shape;
  return 2.0 * DimProduct(result, 0, 3) * key[2] * (static_cast<double>(key[3]) + result[3]);
}

constexpr OpDef kFusedAttentionOps[] = {
    {.name = fused::kAttention,
     .inputs = {3, 4},
     .attributes = "scale q_perm k_perm v_perm y_perm zero_masked_rows",
     .infer = InferFusedAttention,
     .run = RunFusedAttention,
     .workspace_bytes = FusedAttentionWorkspace,
     .flops = FusedAttentionFlops},
};

}  // namespace

fused::ZeroedRows ReadZeroedRows(const Operation& op) {
  const int64_t code = op.attrs->Int("zero_masked_rows", 0);
  if (code < 0 || code > static_cast<int64_t>(fused::ZeroedRows::kMasked)) {
    ThrowInvalid("zero_masked_rows is {}, and must be from 0 to 2", code);
  }
  return static_cast<fused::ZeroedRows>(code);
}

HeadLayout AttentionInputLayout(const Operation& op, int input) {
  if (input == fused::kMask) {
    const Shape given = op.has_input(input) ? op.input(input).shape : Shape();
    Shape shape = FilledShape(4 - given.rank(), given.has_rank() ? 1 : kUnknownDim);
    for (const int64_t size : given) shape.push_back(size);
    return PermutedLayout(shape, {0, 1, 2, 3});
  }
  constexpr std::string_view kPermutations[] = {"q_perm", "k_perm", "v_perm"};
  return PermutedLayout(ShapeOfRank(op, input, 4), HeadPermutation(op, kPermutations[input]));
}

HeadLayout AttentionOutputLayout(const Operation& op) {
  const Shape permutation = HeadPermutation(op, "y_perm");
  Shape inverse = permutation;
  for (int axis = 0; axis < 4; ++axis) inverse[static_cast<int>(permutation[axis])] = axis;
  return PermutedLayout(op.output(0).shape, inverse);
}

std::span<const OpDef> FusedAttentionOps() { return kFusedAttentionOps; }

}  // namespace lamina
