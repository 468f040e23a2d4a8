#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "base/tensor/convert.h"
#include "kernels/cpu/matmul/gemm.h"
#include "kernels/cpu/pairs/rounding.h"
#include "kernels/variant_check.h"
#include "ops/forms/narrow.h"

namespace lamina {
namespace {

// Up to 384 roundings to 11 bits, of a sum that an activation may then make much smaller.
constexpr double kHalfSumError = 2e-2;

// Rounding leaves these as they are, so the float32 reference must agree closely.
Tensor RoundedFloats(CaseRandom& random, const Shape& shape) {
  Tensor numbers = random.Integers(DType::kFloat32, shape, -255, 255);
  for (float& number : numbers.values<float>()) number /= 256;
  return numbers;
}

Tensor PowersOfTwo(CaseRandom& random, const Shape& shape) {
  Tensor powers = Tensor::Uninitialized(DType::kFloat32, shape);
  for (float& power : powers.values<float>()) power = random.Pick({0.25F, -0.5F, 2.0F});
  return powers;
}

VariantCase RoundedLayerCase(CaseRandom& random, std::string_view op, std::string_view narrow_op,
                             Attributes attributes, const Shape& x, const Shape& weights,
                             const Shape& y) {
  random.AnyActivation().Write(attributes);
  VariantCase test = {
      .op = op,
      .attributes = std::move(attributes),
      .inputs = {RoundedFloats(random, x), RoundedFloats(random, weights),
                 random.OneIn(2) ? random.Floats({y.back()}) : Tensor(),
                 random.OneIn(2) ? random.Floats(y) : Tensor()},
      .constants = {fused::kNarrowCodes, fused::kNarrowScales},
      .variant_tolerances = {{"conv.float16", kHalfSumError}, {"matmul.float16", kHalfSumError}},
      .needs_dynamic_variant = true,
      .rounds = true};
  if (random.OneIn(2)) return test;
  test.op = narrow_op;
  test.inputs[fused::kNarrowCodes] =
      Converted(test.inputs[fused::kNarrowCodes], random.Pick({DType::kFloat16, DType::kBFloat16}));
  test.inputs.resize(fused::kNarrowScales + 1);
  if (random.OneIn(2))
    test.inputs.back() = PowersOfTwo(random, {random.Pick({int64_t{1}, y.back()})});
  return test;
}

void CheckRoundedProduct(CaseRandom& random, int64_t rows, int64_t depth, int64_t columns) {
  const bool transposed = random.OneIn(2);
  VariantCase test = RoundedLayerCase(random, fused::kMatMul, fused::kNarrowMatMul,
                                      {{"transpose_b", int64_t{transposed}}}, {1, rows, depth},
                                      transposed ? Shape{columns, depth} : Shape{depth, columns},
                                      {1, rows, columns});
  if (test.op == fused::kMatMul && random.OneIn(2)) test.attributes.Set("alpha", 0.5F);
  CheckVariants(test);
}

TEST(PairVariants, Products) {
  CaseRandom random(1);
  for (int64_t rows = 1; rows <= 9; ++rows) {
    for (int64_t columns = 1; columns <= 100; columns += random.Int(11, 23)) {
      CheckRoundedProduct(random, rows, random.Int(1, 70), columns);
    }
  }
  const std::array<int64_t, 3> cut_into_blocks[] = {{1, 901, 130}, {270, 40, 20}, {50, 801, 24}};
  for (const auto& sizes : cut_into_blocks)
    CheckRoundedProduct(random, sizes[0], sizes[1], sizes[2]);
}

TEST(PairVariants, Convolutions) {
  CaseRandom random(2);
  for (int round = 0; round < 60; ++round) {
    const int64_t kernel = random.Pick({1, 3});
    const int64_t stride = random.Pick({1, 1, 2});
    const int64_t dilation = random.Pick({1, 1, 2});
    const int64_t groups = random.Pick({1, 1, 2});
    const int64_t batch = random.Pick({1, 1, 2});
    const bool is_deep = round % 15 == 0;
    const bool is_planar = round % 4 == 1;
    const int64_t height = random.Int(1, 3);
    const int64_t width = is_deep ? 3 : random.Int(1, 21);
    const int64_t inputs = is_deep ? 263 : random.Pick<int64_t>({1, 3, random.Int(1, 36)});
    const int64_t outputs = groups * random.Int(1, 36);
    const Attributes attributes = {{"group", groups},
                                   {"planar_input", int64_t{is_planar}},
                                   {"strides", std::vector<int64_t>(2, stride)},
                                   {"dilations", std::vector<int64_t>(2, dilation)},
                                   {"pads", std::vector<int64_t>(4, kernel / 2 * dilation)}};
    VariantCase test =
        RoundedLayerCase(random, fused::kConv, fused::kNarrowConv, attributes,
                         is_planar ? Shape{batch, groups * inputs, height, width}
                                   : Shape{batch, height, width, groups * inputs},
                         {outputs, inputs, kernel, kernel},
                         {batch, CeilDiv(height, stride), CeilDiv(width, stride), outputs});
    if (random.OneIn(4)) {
      test.inputs.resize(std::max<size_t>(test.inputs.size(), fused::kConvInputScale + 1));
      test.inputs[fused::kConvInputScale] = PowersOfTwo(random, {batch, 1, 1, groups * inputs});
    }
    CheckVariants(test);
  }
}

TEST(PairVariants, EveryInstructionSetRoundsToNearestEven) {
  std::vector<float> numbers;
  for (uint32_t upper = 0; upper <= 0xFFFF; ++upper) {
    for (const uint32_t lower : {0x7FFFU, 0x8000U, 0x8001U})
      numbers.push_back(std::bit_cast<float>(upper << 16 | lower));
  }
  for (const Target isa : cpu::HostIsas()) {
    std::vector<BFloat16> rounded(numbers.size());
    cpu::SelectRoundingRoutines(isa).round_rows({.from = numbers.data(),
                                                 .to = reinterpret_cast<float*>(rounded.data()),
                                                 .rows = 1,
                                                 .numbers = std::ssize(numbers)});
    for (size_t index = 0; index < numbers.size(); ++index) {
      const float number = numbers[index];
      const bool is_denormal = std::fpclassify(number) == FP_SUBNORMAL;
      ASSERT_EQ(rounded[index].bits,
                ToBFloat16(is_denormal ? std::copysign(0.0F, number) : number).bits)
          << TargetName(isa) << " " << number;
    }
  }
}

TEST(PairVariants, SumsOfFloat16AreRoundedAtEveryStep) {
  // From 2048 on, adding 1 changes nothing. The two steps of a pair have a sum each.
  constexpr int64_t kDepth = 20;
  Tensor x = Tensor::Uninitialized(DType::kFloat32, {kDepth});
  std::fill_n(x.values<float>().begin(), kDepth, 1);
  x.values<float>()[0] = 2048;
  const std::vector<Float16> ones(kDepth * cpu::kPanelColumns, ToFloat16(1));
  for (const Target isa : cpu::HostIsas()) {
    float sum = 0;
    std::array<float, cpu::kPanelColumns> room{};
    cpu::SelectPairGemmRoutines(isa).multiply({.rows = 1,
                                               .a = x.values<float>().data(),
                                               .b = reinterpret_cast<const float*>(ones.data()),
                                               .layout = {.depth = kDepth / 2, .columns = 1},
                                               .c = &sum,
                                               .factors = DType::kFloat16,
                                               .a_copy = {kDepth, room.data()}});
    EXPECT_EQ(sum, 2058) << TargetName(isa);
  }
}

TEST(PairVariants, EveryInstructionSetSumsAlike) {
  constexpr int64_t kRows = 7;
  constexpr cpu::PackedLayout kLayout = {.depth = 50, .columns = 48};
  CaseRandom random(3);
  const Tensor a = random.Floats({kRows, 2 * kLayout.depth});
  const Tensor b = Converted(random.Floats({2 * kLayout.floats()}), DType::kBFloat16);
  std::vector<float> first;
  for (const Target isa : cpu::HostIsas()) {
    std::vector<float> c(kRows * kLayout.columns);
    std::vector<float> room(kLayout.rounded_floats(kRows));
    cpu::SelectPairGemmRoutines(isa).multiply({.rows = kRows,
                                               .a = a.values<float>().data(),
                                               .a_pitch = 2 * kLayout.depth,
                                               .b = static_cast<const float*>(b.data()),
                                               .layout = kLayout,
                                               .c = c.data(),
                                               .c_pitch = kLayout.columns,
                                               .factors = DType::kBFloat16,
                                               .a_copy = {2 * kLayout.depth, room.data()}});
    if (first.empty()) first = c;
    EXPECT_EQ(c, first) << TargetName(isa);
  }
}

}  // namespace
}  // namespace lamina
