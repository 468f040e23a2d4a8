#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "kernels/variant_check.h"
#include "ops/fused.h"

namespace lamina {
namespace {

struct ProductSizes {
  int64_t rows = 1;
  int64_t depth = 1;
  int64_t columns = 1;
  Shape a_batch;
  Shape b_batch;
};

Shape WithMatrix(Shape batch, int64_t rows, int64_t columns, bool transposed = false) {
  batch.push_back(transposed ? columns : rows);
  batch.push_back(transposed ? rows : columns);
  return batch;
}

// B is constant, so that the variant that packs it beforehand is checked beside the other.
VariantCase MatMulCase(CaseRandom& random, const ProductSizes& sizes) {
  const bool transpose_a = random.OneIn(3);
  const bool transpose_b = random.OneIn(2);
  VariantCase test = {.op = fused::kMatMul,
                      .attributes = {{"transpose_a", int64_t{transpose_a}},
                                     {"transpose_b", int64_t{transpose_b}},
                                     {"alpha", random.Pick({1.0f, -0.37f})}},
                      .constants = {fused::kMatMulB},
                      .needs_dynamic_variant = true};
  random.AnyActivation().Write(test.attributes);
  const float limit = 2 / std::sqrt(sizes.depth + 1.0f);
  const Shape output =
      WithMatrix(Broadcast(sizes.a_batch, sizes.b_batch), sizes.rows, sizes.columns);
  test.inputs = {random.Floats(WithMatrix(sizes.a_batch, sizes.rows, sizes.depth, transpose_a)),
                 random.Floats(WithMatrix(sizes.b_batch, sizes.depth, sizes.columns, transpose_b),
                               -limit, limit),
                 random.OneIn(2) ? random.Floats({sizes.columns}) : Tensor(),
                 random.OneIn(2) ? random.Floats(output) : Tensor()};
  return test;
}

TEST(MatMulVariants, EveryTileShape) {
  CaseRandom random(1);
  for (int64_t rows = 1; rows <= 9; ++rows) {
    for (int64_t columns = 1; columns <= 100; columns += random.Int(3, 12)) {
      CheckVariants(MatMulCase(random, {rows, random.Int(1, 50), columns}));
    }
  }
}

TEST(MatMulVariants, RowsThatAreCrossedAmongRowsThatAreNot) {
  CaseRandom random(5);
  for (const int64_t depth : {35, 402}) {
    VariantCase test = MatMulCase(random, {230, depth, 70});
    test.attributes.Set("transpose_a", int64_t{0});
    test.inputs[0] = random.Floats({230, depth});
    for (int64_t row = 0; row < 230; row += random.Int(1, 9)) {
      const std::span<float> numbers = test.inputs[0].values<float>().subspan(row * depth, depth);
      std::ranges::fill(numbers, 0);
      numbers[random.Int(0, depth - 1)] = random.Pick<float>({0, 1, 1e-33F, NAN});
    }
    CheckVariants(test);
  }
}

TEST(MatMulVariants, BroadcastBatches) {
  const std::pair<Shape, Shape> batches[] = {{{3}, {}},        {{}, {2}},        {{2, 1}, {3}},
                                             {{2, 3}, {2, 3}}, {{1, 3}, {2, 1}}, {{2}, {1, 1}}};
  CaseRandom random(2);
  for (int round = 0; round < 36; ++round) {
    const auto& batch = batches[round % std::size(batches)];
    CheckVariants(MatMulCase(random, {random.Int(1, 40), random.Int(1, 60), random.Int(1, 70),
                                      batch.first, batch.second}));
  }
}

TEST(MatMulVariants, FewRowsOnWeightsAsTheyLie) {
  CaseRandom random(4);
  for (int round = 0; round < 16; ++round) {
    CheckVariants(MatMulCase(random, {random.Int(1, 4),
                                      random.Int(64, 150),
                                      random.Int(64, 300),
                                      {},
                                      random.Pick({Shape{}, Shape{2}})}));
  }
}

TEST(MatMulVariants, ProductsThatAreCutIntoBlocks) {
  const ProductSizes cases[] = {{1, 900, 300}, {280, 400, 130}, {700, 30, 40},       {9, 1200, 200},
                                {5, 0, 20},    {60, 800, 17},   {3, 0, 70, {2}, {2}}};
  CaseRandom random(3);
  for (int round = 0; round < 2; ++round) {
    for (const ProductSizes& sizes : cases) CheckVariants(MatMulCase(random, sizes));
  }
}

}  // namespace
}  // namespace lamina
