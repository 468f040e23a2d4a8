#include <gmock/gmock-matchers.h>
#include <gtest/gtest.h>

#include <cfloat>
#include <cmath>

#include "error_of.h"
#include "kernels/variant_check.h"
#include "ops/forms/cache.h"
#include "ops/fused.h"

// Attention, its caches and its rotary positions.
namespace lamina {
namespace {

void CheckForAnySizes(VariantCase test) {
  test.needs_dynamic_variant = true;
  CheckVariants(test);
}

struct AttentionSizes {
  int64_t batch, heads, queries, keys, depth, value_depth;
};

// Stores an operand in a random order of axes, and names that order in `attributes`.
Tensor PermutedOperand(CaseRandom& random, const Shape& shape, const char* name,
                       Attributes& attributes) {
  const std::vector<int64_t> order = random.Pick<std::vector<int64_t>>(
      {{0, 1, 2, 3}, {0, 2, 1, 3}, {0, 1, 3, 2}, random.Permutation(4)});
  Shape stored = shape;
  for (int axis = 0; axis < 4; ++axis) stored[static_cast<int>(order[axis])] = shape[axis];
  attributes.Set(name, order);
  return random.Floats(stored, -2, 2);
}

enum class MaskKind : uint8_t { kNone, kBias, kPadding, kExpandedPadding, kCausal, kPerQuery };

Tensor AttentionMask(CaseRandom& random, MaskKind kind, const AttentionSizes& sizes) {
  if (kind == MaskKind::kNone) return {};
  if (kind == MaskKind::kBias)
    return random.Floats({sizes.heads, sizes.queries, sizes.keys}, -3, 3);
  const int64_t rows = kind == MaskKind::kPadding ? 1 : sizes.queries;
  const int64_t columns = kind == MaskKind::kPerQuery ? 1 : sizes.keys;
  Tensor mask = Tensor::Zeros(DType::kFloat32, {sizes.batch, 1, rows, columns});
  const float hidden = random.Pick({-INFINITY, -FLT_MAX});
  float* entry = mask.values<float>().data();
  for (int64_t image = 0; image < sizes.batch; ++image) {
    // Padding on the left hides whole blocks of keys before any is seen.
    const int64_t padding = random.Int(0, std::max<int64_t>(sizes.keys - 1, 0));
    for (int64_t index = 0; index < rows * columns; ++index, ++entry) {
      const int64_t row = index / columns;
      const int64_t key = index % columns;
      const bool hides = kind == MaskKind::kCausal     ? key > row
                         : kind == MaskKind::kPerQuery ? row % 3 == 1
                                                       : key < padding;
      if (hides) *entry = hidden;
    }
  }
  return mask;
}

TEST(AttentionVariants, LayoutsMasksAndSizes) {
  const AttentionSizes all_sizes[] = {
      {1, 2, 1, 150, 20, 33}, {2, 3, 2, 9, 5, 3},    {2, 2, 7, 11, 3, 5}, {1, 3, 35, 200, 8, 7},
      {1, 1, 70, 37, 17, 14}, {1, 2, 64, 32, 32, 8}, {1, 1, 20, 1, 1, 1}, {1, 2, 3, 0, 4, 4}};
  CaseRandom random(4);
  for (const AttentionSizes& sizes : all_sizes) {
    for (int kind = 0; kind <= static_cast<int>(MaskKind::kPerQuery); ++kind) {
      VariantCase test = {.op = fused::kAttention,
                          .attributes = {{"scale", 0.3F},
                                         {"zero_masked_rows", random.Int(0, 1)},
                                         {"y_perm", random.Permutation(4)}}};
      const int64_t shared_heads = random.OneIn(4) ? 1 : sizes.heads;
      test.inputs = {
          PermutedOperand(random, {sizes.batch, sizes.heads, sizes.queries, sizes.depth}, "q_perm",
                          test.attributes),
          PermutedOperand(random, {sizes.batch, shared_heads, sizes.keys, sizes.depth}, "k_perm",
                          test.attributes),
          PermutedOperand(random, {sizes.batch, shared_heads, sizes.keys, sizes.value_depth},
                          "v_perm", test.attributes),
          AttentionMask(random, static_cast<MaskKind>(kind), sizes)};
      CheckForAnySizes(test);
    }
  }
}

TEST(AttentionVariants, WorkspaceDoesNotGrowWithTheSequence) {
  const auto workspace = [](int64_t length) {
    const Attributes attributes;
    const TensorView operand = {DType::kFloat32, {1, 8, length, 64}};
    const TensorView inputs[] = {operand, operand, operand};
    TensorView outputs[] = {operand};
    const Operation op = {&GetOp(fused::kAttention), kNewestOpset, &attributes, inputs, outputs};
    return WorkspaceBytes(*BuiltInRegistry()->Applicable(op).front(), op, {});
  };
  EXPECT_EQ(workspace(100000), workspace(256));
  EXPECT_LE(workspace(256), 64 << 10);
}

Tensor EmptyCache(DType dtype, Shape shape) {
  shape[shape.rank() - 1] = CacheWidth(dtype, shape.back());
  return Tensor::Zeros(dtype, shape);
}

Tensor FullCache(DType dtype, const Tensor& rows) {
  const Tensor inputs[] = {EmptyCache(dtype, rows.shape()), rows, Int64List({rows.shape()[2]})};
  return Evaluate(GetOp(fused::kCacheWrite), kNewestOpset, {{"axis", int64_t{2}}}, inputs)[0];
}

void AddRandomMasks(CaseRandom& random, const AttentionSizes& sizes, VariantCase& test) {
  const auto truths = [&] {
    const Shape shape = {random.OneIn(3) ? 1 : sizes.queries, random.OneIn(6) ? 1 : sizes.keys};
    return random.Integers(DType::kBool, shape, 0, 1);
  };
  if (random.OneIn(2)) {
    test.inputs[fused::kMask] =
        random.OneIn(2) ? truths() : AttentionMask(random, MaskKind::kBias, sizes);
  }
  if (random.OneIn(3)) {
    test.inputs[fused::kFilled] = truths();
    test.attributes.Set("fill", random.Pick({-INFINITY, -1e9F, 0.5F}));
    test.attributes.Set("fills_where", random.Int(0, 1));
  }
  if (random.OneIn(3)) {
    const bool cycles = sizes.batch == 4;
    test.inputs[fused::kSecondMask] =
        random.Floats({cycles ? 2 : sizes.batch, 1, sizes.queries, sizes.keys});
    test.attributes.Set("cycles_mask", int64_t{cycles});
  }
}

TEST(AttentionVariants, GroupsPositionsAndCaches) {
  const AttentionSizes all_sizes[] = {{1, 6, 1, 900, 16, 16}, {1, 14, 1, 70, 80, 112},
                                      {2, 4, 3, 600, 3, 5},   {1, 6, 6, 33, 40, 33},
                                      {4, 2, 7, 21, 8, 8},    {1, 2, 70, 130, 4, 6},
                                      {1, 2, 17, 20, 64, 35}, {1, 18, 1, 5, 4, 4}};
  CaseRandom random(7);
  for (const AttentionSizes& sizes : all_sizes) {
    for (const DType dtype : {DType::kFloat32, DType::kFloat16, DType::kInt8, DType::kFloat32}) {
      const auto group = random.Pick<int64_t>({1, sizes.heads / 2, sizes.heads});
      VariantCase test = {.op = fused::kAttention,
                          .attributes = {{"scale", random.Pick({0.2F, 1.5F})},
                                         {"group", group},
                                         {"softcap", random.Pick({0.0F, 0.0F, 2.0F})},
                                         {"causal", int64_t{!random.OneIn(4)}},
                                         {"window", random.Pick<int64_t>({0, 0, 1, 19})},
                                         {"zero_masked_rows", random.Int(0, 2)},
                                         {"y_perm", random.Permutation(4)}},
                          .inputs = std::vector<Tensor>(fused::kFirstPositions + 1),
                          .tolerance = 2e-5};
      const auto cache = [&](int64_t depth) {
        return FullCache(dtype,
                         random.Floats({sizes.batch, sizes.heads / group, sizes.keys, depth}));
      };
      test.inputs[fused::kQuery] =
          PermutedOperand(random, {sizes.batch, sizes.heads, sizes.queries, sizes.depth}, "q_perm",
                          test.attributes);
      test.inputs[fused::kKey] = cache(sizes.depth);
      test.inputs[fused::kValue] = cache(sizes.value_depth);
      const int64_t fewest = random.OneIn(6) ? 0 : sizes.keys * 7 / 8;
      test.inputs[fused::kKeyCounts] =
          random.Integers(DType::kInt64, {sizes.batch}, fewest, sizes.keys);
      const int64_t last = sizes.keys - sizes.queries;
      test.inputs[fused::kFirstPositions] =
          random.Integers(DType::kInt64, {sizes.batch}, random.OneIn(4) ? -2 : last, last);
      AddRandomMasks(random, sizes, test);
      CheckVariants(test);
    }
  }
}

TEST(AttentionVariants, RowsPastTheCountAreNeverRead) {
  CaseRandom random(8);
  for (const int64_t queries : {1, 9}) {
    Tensor rows = random.Floats({1, 1, 30, 8});
    std::ranges::fill(rows.values<float>().subspan(size_t{21} * 8), NAN);
    const VariantCase test = {.op = fused::kAttention,
                              .inputs = {random.Floats({1, 1, queries, 8}),
                                         rows,
                                         rows,
                                         random.Floats({queries, 21}),
                                         {},
                                         {},
                                         Int64List({21})}};
    const Tensor result = Evaluate(GetOp(test.op), kNewestOpset, {}, test.inputs)[0];
    EXPECT_THAT(result.values<float>(), testing::Each(testing::Not(testing::IsNan())));
    CheckVariants(test);
  }
}

TEST(CacheVariants, WriteAndReadAnyAxis) {
  CaseRandom random(9);
  for (const DType dtype : {DType::kFloat32, DType::kFloat16, DType::kInt8}) {
    for (const int64_t depth : {5, 32, 72}) {
      for (int axis = 1; axis < (dtype == DType::kInt8 ? 3 : 4); ++axis) {
        Shape shape = {2, 3, 4, depth};
        shape[axis] = 9;
        const Tensor cache = EmptyCache(dtype, shape);
        shape[axis] = random.Int(1, 6);
        std::swap(shape[1], shape[2]);
        Tensor rows = random.Floats(shape, -50, 50);
        rows.values<float>()[1] = random.Pick({0.0F, 1e-7F, INFINITY, NAN});
        const VariantCase write = {
            .op = fused::kCacheWrite,
            .attributes = {{"axis", int64_t{axis}}, {"perm", std::vector<int64_t>{0, 2, 1, 3}}},
            .inputs = {cache, rows, Int64List({random.Int(6, 9)})},
            .tolerance = 0};
        CheckVariants(write);
        const Tensor written =
            Evaluate(GetOp(write.op), kNewestOpset, write.attributes, write.inputs)[0];
        CheckVariants({.op = fused::kCacheRead,
                       .attributes = {{"axis", int64_t{axis}}},
                       .inputs = {written, write.inputs[2]},
                       .tolerance = 0});
      }
    }
  }
}

TEST(Cache, BytesKeepEachBlockToHalfAStep) {
  Tensor rows = CaseRandom(10).Floats({1, 1, 1, 70});
  rows.values<float>()[3] = 1000;
  const Tensor inputs[] = {FullCache(DType::kInt8, rows), Int64List({1})};
  EXPECT_EQ(inputs[0].size_bytes(), 70 + 3 * 4);
  const Tensor read =
      Evaluate(GetOp(fused::kCacheRead), kNewestOpset, {{"axis", int64_t{2}}}, inputs)[0];
  for (int column = 0; column < 70; ++column) {
    EXPECT_NEAR(read.values<float>()[column], rows.values<float>()[column],
                (column < 32 ? 1000 : 1) / 254.0);
  }
}

TEST(Cache, RefusesLengthsThatDoNotFit) {
  const auto write = [](int64_t length) {
    const Tensor inputs[] = {EmptyCache(DType::kFloat16, {4, 2}),
                             Tensor::Zeros(DType::kFloat32, {2, 2}), Int64List({length})};
    return ErrorOf([&] {
      Evaluate(GetOp(fused::kCacheWrite), kNewestOpset, {{"axis", int64_t{0}}}, inputs);
    });
  };
  EXPECT_THAT(write(5), testing::HasSubstr("room for 4 rows cannot hold 5"));
  EXPECT_THAT(write(1), testing::HasSubstr("2 rows for a cache that is to hold 1"));
}

TEST(RotaryVariants, HalvesNeighboursAndParts) {
  CaseRandom random(11);
  for (const int64_t depth : {2, 6, 24, 64, 100}) {
    for (int form = 0; form < 8; ++form) {
      const int64_t pairs = random.OneIn(2) ? depth / 2 : random.Int(1, depth / 2);
      const bool has_positions = form % 2 == 0;
      const Shape table = has_positions ? Shape{11, pairs} : Shape{random.Int(1, 2), 5, pairs};
      CheckForAnySizes(
          {.op = "RotaryEmbedding",
           .attributes = {{"interleaved", int64_t{form / 2 % 2}},
                          {"num_heads", int64_t{3}},
                          {"rotary_embedding_dim", 2 * pairs}},
           .inputs = {random.Floats(form < 4 ? Shape{2, 3, 5, depth} : Shape{2, 5, 3 * depth}),
                      random.Floats(table), random.Floats(table),
                      has_positions ? random.Integers(DType::kInt64, {2, 5}, 0, 10) : Tensor()}});
    }
    for (const Shape& table : {Shape{2, 1, 5, depth}, {3, 1, depth}, {2, 3, 5, depth}, {depth}}) {
      CheckForAnySizes({.op = fused::kRotateHalves,
                        .inputs = {random.Floats({2, 3, 5, depth}), random.Floats(table),
                                   random.Floats(random.OneIn(4) ? Shape{5, depth} : table)}});
    }
  }
}

}  // namespace
}  // namespace lamina
