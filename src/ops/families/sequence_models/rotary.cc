#include "ops/families/families.h"
#include "ops/families/math/layer_rules.h"
#include "ops/forms/attention_layout.h"
#include "ops/iteration.h"

namespace lamina {
namespace {

void InferRotary(const Operation& op) {
  const Shape x = SplitHeads(op, op.input(kRotaryX).shape, "num_heads").shape;
  const int64_t pairs = RotatedPairs(op, x[3]);
  RequireType(op, kRotaryPositions, {DType::kInt64});
  RequireBroadcastsTo(op, kRotaryPositions, {x[0], x[2]});
  if (op.has_input(kRotaryPositions)) {
    RequireShape(op, kRotaryCos, {kUnknownDim, pairs});
  } else {
    RequireShape(op, kRotaryCos, {kUnknownDim, x[2], pairs});
    RequireBroadcastsTo(op, kRotaryCos, {x[0], x[2], pairs});
  }
  RequireShape(op, kRotarySin, op.input(kRotaryCos).shape);
  SetOutput(op, 0, RequireFloats(op, {kRotaryCos, kRotarySin}), op.input(kRotaryX).shape);
}

void RunRotary(const Operation& op, Workspace /*workspace*/) {
  const TensorView& x = op.input(kRotaryX);
  const HeadLayout layout = SplitHeads(op, x.shape, "num_heads");
  const Shape tokens = {layout.shape[0], layout.shape[2]};
  const int64_t pairs = RotatedPairs(op, layout.shape[3]);
  const bool interleaved = op.attrs->Flag("interleaved");
  CopyElements(x, 0, op.output(0), 0, x.count());
  ForEachIndex(SubShape(layout.shape, 0, 3), [&](const Shape& at) {
    const int64_t row = RotaryRow(op, tokens, at[0] * tokens[1] + at[2]);
    for (int64_t pair = 0; pair < pairs; ++pair) {
      const int64_t first = layout.Index(at[0], at[1], at[2], interleaved ? 2 * pair : pair);
      const int64_t second = first + (interleaved ? 1 : pairs);
      const double cosine = op.input(kRotaryCos).DoubleAt(row * pairs + pair);
      const double sine = op.input(kRotarySin).DoubleAt(row * pairs + pair);
      WriteOutput(op, 0, first, cosine * x.DoubleAt(first) - sine * x.DoubleAt(second));
      WriteOutput(op, 0, second, sine * x.DoubleAt(first) + cosine * x.DoubleAt(second));
    }
  });
}

void InferRotateHalves(const Operation& op) {
  RequireFloat32s(op);
  const Shape x = ShapeOfRank(op, kRotaryX, 4);
  if (IsKnown(x[3]) && x[3] % 2 != 0) ThrowInvalid("a head of {} has no halves", x[3]);
  for (const int table : {kRotaryCos, kRotarySin}) {
    RequireRank(op, table, 1, 4);
    RequireBroadcastsTo(op, table, x);
    MergeDims(DimOf(op.input(table).shape, -1), x[3], "the depth of the tables");
  }
  SetOutput(op, 0, DType::kFloat32, x);
}

void RunRotateHalves(const Operation& op, Workspace /*workspace*/) {
  const TensorView& x = op.input(kRotaryX);
  const int64_t half = x.shape[3] / 2;
  for (int64_t index = 0; index < x.count(); ++index) {
    const auto read = [&](int table) {
      return op.input(table).DoubleAt(BroadcastSource(op.input(table).shape, x.shape, index));
    };
    const double turned =
        index % x.shape[3] < half ? -x.DoubleAt(index + half) : x.DoubleAt(index - half);
    WriteOutput(op, 0, index, x.DoubleAt(index) * read(kRotaryCos) + turned * read(kRotarySin));
  }
}

double RotaryFlops(const Operation& op) { return 3 * OneFlopPerOutput(op); }

constexpr OpDef kRotaryOps[] = {
    {.name = "RotaryEmbedding",
     .since_opset = 23,
     .inputs = {3, 4},
     .attributes = "interleaved num_heads rotary_embedding_dim",
     .infer = InferRotary,
     .run = RunRotary,
     .flops = RotaryFlops},
    {.name = fused::kRotateHalves,
     .inputs = {3, 3},
     .infer = InferRotateHalves,
     .run = RunRotateHalves,
     .flops = RotaryFlops},
};

}  // namespace

int64_t RotatedPairs(const Operation& op, int64_t depth) {
  const int64_t declared = op.attrs->Int("rotary_embedding_dim", 0);
  const int64_t rotated = declared != 0 ? declared : depth;
  if (declared < 0 || (IsKnown(depth) && (rotated > depth || rotated % 2 != 0))) {
    ThrowInvalid("{} elements of a head of {} cannot be rotated", rotated, depth);
  }
  return IsKnown(rotated) ? rotated / 2 : kUnknownDim;
}

int64_t RotaryRow(const Operation& op, const Shape& tokens, int64_t token) {
  const Shape& cache = op.input(kRotaryCos).shape;
  if (!op.has_input(kRotaryPositions)) return BroadcastSource(SubShape(cache, 0, 2), tokens, token);
  const TensorView& positions = op.input(kRotaryPositions);
  const int64_t row = positions.IntAt(BroadcastSource(positions.shape, tokens, token));
  if (row < 0 || row >= cache[0])
    ThrowInvalid("position {} is outside a cache of {}", row, cache[0]);
  return row;
}

Family<OpDef> RotaryOps() { return kFamilyOf<kRotaryOps>; }

}  // namespace lamina
