#include "ops/forms/blocks.h"

#include <gtest/gtest.h>

#include <cmath>
#include <cstdlib>

#include "kernels/variant_check.h"

namespace lamina {
namespace {

struct BlockSizes {
  int64_t columns = 0;
  int64_t depth = 0;
  int64_t block_size = 0;
};

BlockSizes AnyBlockSizes(CaseRandom& random) {
  return {random.Int(1, 70), random.Pick<int64_t>({1, 15, 32, 64, 77, 130}),
          random.Pick<int64_t>({1, 7, 16, 24, 32, 32, 128, 4096})};
}

// The inputs are the codes, the scales and the zero points.
VariantCase AnyBlockWeights(CaseRandom& random, BlockSizes sizes) {
  const auto [columns, depth, block_size] = sizes;
  const int64_t bits = random.Pick({4, 8});
  const int64_t blocks = CeilDiv(depth, block_size);
  const auto codes = [&](int64_t count, int64_t padding) {
    return random.Integers(DType::kUint8, {sizes.columns, CeilDiv(count, 8 / bits) + padding}, 0,
                           255);
  };
  Tensor scales = random.Floats({columns, blocks}, -0.02F, 0.02F);
  if (random.OneIn(2)) {
    scales = Evaluate(GetOp("Cast"), kNewestOpset, {{"to", static_cast<int64_t>(DType::kFloat16)}},
                      std::span(&scales, 1))[0];
  }
  const Tensor zero_points =
      random.Pick({Tensor(), Tensor(), codes(blocks, 0), random.Floats({columns, blocks}, 0, 15)});
  return {.attributes = {{"bits", bits}, {"block_size", block_size}, {"depth", depth}},
          .inputs = {codes(depth, random.Int(0, 2)), scales, zero_points}};
}

VariantCase AnyBlockProduct(CaseRandom& random, int64_t rows, BlockSizes sizes, bool rounds) {
  VariantCase test = AnyBlockWeights(random, sizes);
  const Shape x = random.OneIn(2) ? Shape{rows, sizes.depth} : Shape{1, rows, sizes.depth};
  Shape y = x;
  y[y.rank() - 1] = sizes.columns;
  const auto maybe = [&](const Shape& shape) {
    return random.OneIn(2) ? random.Floats(shape) : Tensor();
  };
  test.op = fused::kBlockMatMul;
  test.inputs = {random.Floats(x), test.inputs[0], maybe({sizes.columns}), maybe(y), test.inputs[1],
                 test.inputs[2],   maybe(y)};
  test.constants = {fused::kBlockCodes, fused::kBlockScales, fused::kBlockZeroPoints};
  test.attributes.Set("rounds_input", int64_t{rounds ? 1 : 0});
  test.needs_dynamic_variant = true;
  return test;
}

// Each test runs with and without the optional dot-product instructions.
class BlockEngines : public testing::TestWithParam<bool> {
 protected:
  void SetUp() override {
    if (!GetParam()) setenv("LAMINA_NO_DOT_PRODUCT", "1", 1);
  }
  void TearDown() override { unsetenv("LAMINA_NO_DOT_PRODUCT"); }
};
INSTANTIATE_TEST_SUITE_P(DotProduct, BlockEngines, testing::Bool());

TEST_P(BlockEngines, Products) {
  CaseRandom random(GetParam() ? 1 : 2);
  for (int trial = 0; trial < 33 && !HasFailure(); ++trial) {
    const auto rows = random.Pick<int64_t>({1, 1, 2, 3, 4, 8, 11, 21});
    VariantCase test = AnyBlockProduct(random, rows, AnyBlockSizes(random), trial % 3 != 0);
    if (random.OneIn(3)) {
      random.AnyActivation().Write(test.attributes);
      test.tolerance = 1e-4;  // A bounded result has the error of the larger sum behind it.
    }
    CheckVariants(test);
  }
}

TEST_P(BlockEngines, ExtremeCodesDoNotSaturate) {
  CaseRandom random(3);
  for (int trial = 0; trial < 8; ++trial) {
    VariantCase test = AnyBlockProduct(random, 9, {16, 128, 128}, true);
    const int64_t code = trial % 2 * 255;
    test.inputs[fused::kBlockCodes] =
        random.Integers(DType::kUint8, test.inputs[fused::kBlockCodes].shape(), code, code);
    const std::span<float> x = test.inputs[fused::kBlockX].values<float>();
    for (size_t index = 0; index < x.size(); ++index) x[index] = index / 128 % 2 == 0 ? 1 : -1;
    CheckVariants(test);
  }
}

TEST(BlockProducts, RowsOutOfRangeStayInFloat) {
  CaseRandom random(4);
  for (const float outlier : {NAN, INFINITY, -INFINITY, 1e25F}) {
    VariantCase test = AnyBlockProduct(random, 19, {20, 70, 32}, true);
    const std::span<float> x = test.inputs[fused::kBlockX].values<float>();
    for (const int row : {0, 6, 7, 18}) x[row * 70 + random.Int(0, 69)] = outlier;
    std::fill_n(&x[3 * 70], 70, 0);
    CheckVariants(test);
  }
}

TEST(BlockProducts, LargeOnesTakeThreadsAndPieces) {
  CaseRandom random(5);
  for (const bool rounds : {false, true}) {
    CheckVariants(AnyBlockProduct(random, 3, {150, 420, 40}, rounds));
    CheckVariants(AnyBlockProduct(random, 37, {17, 420, 512}, rounds));
  }
  CheckVariants(AnyBlockProduct(random, 27, {1, 900, 1}, true));  // More than one chunk of rows.
}

TEST(BlockGathers, ReadThePackingOfTheProducts) {
  CaseRandom random(6);
  for (int trial = 0; trial < 20; ++trial) {
    const BlockSizes sizes = AnyBlockSizes(random);
    VariantCase test = AnyBlockWeights(random, sizes);
    test.op = fused::kBlockGather;
    test.inputs.insert(
        test.inputs.begin(),
        random.Integers(random.Pick({DType::kInt32, DType::kInt64}), random.Dims(trial % 3, 1, 4),
                        -sizes.columns, sizes.columns - 1));
    test.constants = {1, 2, 3};
    test.needs_dynamic_variant = true;
    CheckVariants(test);
  }
}

}  // namespace
}  // namespace lamina
