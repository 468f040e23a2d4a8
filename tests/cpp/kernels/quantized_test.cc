#include "ops/forms/quantized.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "kernels/cpu/quantized/winograd.h"
#include "kernels/variant_check.h"
#include "ops/fused.h"

namespace lamina {
namespace {

// Results that fall within rounding error of a tie may go either way.
constexpr double kOneStep = 1;

DType AnyByteType(CaseRandom& random) { return random.Pick({DType::kUint8, DType::kInt8}); }

Tensor AnyBytes(CaseRandom& random, DType dtype, const Shape& shape) {
  const Quantizer range{dtype};
  return random.Integers(dtype, shape, range.lowest(), range.highest());
}

Quantizer AnyQuantizer(CaseRandom& random, DType dtype, float scale) {
  Quantizer quantizer{dtype, scale * static_cast<float>(random.Int(50, 200)) / 100};
  quantizer.zero_point = static_cast<int32_t>(random.Int(quantizer.lowest(), quantizer.highest()));
  return quantizer;
}

void AddByteResult(CaseRandom& random, float scale, VariantCase& test) {
  AnyQuantizer(random, AnyByteType(random), scale).Write(test.attributes, 'y');
  if (random.OneIn(2))
    Activation{ActivationKind::kClip, -20 * scale, 50 * scale}.Write(test.attributes);
  test.tolerance = kOneStep;
}

// Returns the input's spatial sizes.
Shape AddByteWindow(CaseRandom& random, int axes, Attributes& attributes) {
  const bool pointwise = random.OneIn(4);
  std::vector<int64_t> kernel, strides, dilations, pads(2 * axes);
  Shape input;
  for (int axis = 0; axis < axes; ++axis) {
    kernel.push_back(pointwise ? 1 : random.Int(1, 4));
    strides.push_back(pointwise ? 1 : random.Pick({1, 1, 2, 3}));
    dilations.push_back(random.Pick({1, 1, 2}));
    const int64_t extent = (kernel[axis] - 1) * dilations[axis] + 1;
    for (const int side : {axis, axes + axis}) pads[side] = pointwise ? 0 : random.Int(0, extent);
    input.push_back(extent + random.Int(0, 15));
  }
  attributes = {
      {"kernel_shape", kernel}, {"strides", strides}, {"dilations", dilations}, {"pads", pads}};
  return input;
}

Shape ByteImage(int64_t batch, const Shape& spatial, int64_t channels, bool planar = false) {
  Shape shape = {batch};
  if (planar) shape.push_back(channels);
  for (const int64_t size : spatial) shape.push_back(size);
  if (!planar) shape.push_back(channels);
  return shape;
}

// Fills in everything of a convolution or product but its window.
void CheckByteLayer(CaseRandom& random, VariantCase test, const Shape& x, const Shape& weights) {
  const DType dtype = AnyByteType(random);
  const int64_t channels = weights[0];
  const int64_t depth = weights.element_count() / channels;
  const float spread = std::sqrt(static_cast<float>(depth));
  test.inputs = {AnyBytes(random, dtype, x),
                 AnyBytes(random, DType::kInt8, weights),
                 random.OneIn(4) ? Tensor() : random.Floats({channels}),
                 Tensor(),
                 random.Floats({channels}, 0.004F / spread, 0.01F / spread),
                 random.OneIn(3) ? AnyBytes(random, DType::kInt8, {channels}) : Tensor(),
                 random.Floats({}, 0.01F, 0.02F),
                 AnyBytes(random, dtype, {})};
  test.constants = {fused::kQuantWeights, fused::kQuantBias, fused::kQuantWeightScales,
                    fused::kQuantWeightZeroPoints};
  test.needs_dynamic_variant = true;
  if (random.OneIn(2)) {
    AddByteResult(random, 0.02F, test);
  } else if (random.OneIn(2)) {
    const Shape output =
        Evaluate(GetOp(test.op), kNewestOpset, test.attributes, test.inputs)[0].shape();
    test.inputs[fused::kQuantResidual] = random.Floats(output);
    random.AnyActivation().Write(test.attributes);
  }
  CheckVariants(test);
}

void CheckByteConv(CaseRandom& random, int64_t groups, int64_t inputs, int64_t outputs) {
  VariantCase test{.op = fused::kQuantizedConv};
  const Shape spatial = AddByteWindow(random, random.OneIn(5) ? 1 : 2, test.attributes);
  const bool planar = inputs > 1 && inputs <= 4 && random.OneIn(2);
  test.attributes.Set("group", groups);
  test.attributes.Set("planar_input", int64_t{planar});
  CheckByteLayer(
      random, test, ByteImage(random.Pick({1, 1, 2}), spatial, groups * inputs, planar),
      ByteImage(groups * outputs, Shape(test.attributes.Ints("kernel_shape")), inputs, true));
}

// Each test runs with and without the optional dot-product instructions.
class QuantizedEngines : public testing::TestWithParam<bool> {
 protected:
  void SetUp() override {
    if (!GetParam()) setenv("LAMINA_NO_DOT_PRODUCT", "1", 1);
  }
  void TearDown() override { unsetenv("LAMINA_NO_DOT_PRODUCT"); }
};
INSTANTIATE_TEST_SUITE_P(DotProduct, QuantizedEngines, testing::Bool());

TEST_P(QuantizedEngines, Convolutions) {
  CaseRandom random(GetParam() ? 1 : 2);
  for (int trial = 0; trial < 40 && !HasFailure(); ++trial) {
    SCOPED_TRACE(trial);
    CheckByteConv(random, random.Pick({1, 1, 1, 2}), random.Pick({1, 3, 4, 8, 17}),
                  random.Pick({1, 7, 16, 24, 40, 70}));
  }
}

TEST_P(QuantizedEngines, Products) {
  CaseRandom random(GetParam() ? 3 : 4);
  for (int trial = 0; trial < 25 && !HasFailure(); ++trial) {
    SCOPED_TRACE(trial);
    const int64_t depth = random.Pick({1, 6, 32, 67});
    Shape x = random.Dims(static_cast<int>(random.Int(0, 2)), 1, 16);
    x.push_back(depth);
    CheckByteLayer(random, {.op = fused::kQuantizedMatMul}, x, {random.Int(1, 150), depth});
  }
}

TEST_P(QuantizedEngines, ProductsOfTwoInputs) {
  CaseRandom random(GetParam() ? 21 : 22);
  const auto bytes = [&random](DType dtype, const Shape& shape) {
    return dtype == DType::kInt8 ? random.Integers(dtype, shape, -128, 127)
                                 : random.Integers(dtype, shape, 0, 255);
  };
  for (int trial = 0; trial < 24 && !HasFailure(); ++trial) {
    const DType left = random.Pick({DType::kInt8, DType::kUint8});
    const DType right = random.Pick({DType::kInt8, DType::kUint8});
    const int64_t depth = random.Pick({1, 6, 32, 67});
    CheckVariants({.op = "MatMulInteger",
                   .inputs = {bytes(left, {2, 1, random.Int(1, 60), depth}),
                              bytes(right, {random.Int(1, 2), depth, random.Int(1, 90)}),
                              random.OneIn(3) ? Tensor() : bytes(left, {}),
                              random.OneIn(3) ? Tensor() : bytes(right, {})},
                   .tolerance = 0,
                   .needs_dynamic_variant = true});
  }
}

TEST_P(QuantizedEngines, SeveralBandsAndWeightSlices) {
  CaseRandom random(GetParam() ? 5 : 6);
  CheckByteLayer(random, {.op = fused::kQuantizedMatMul}, {250, 301}, {5, 301});
  CheckByteLayer(random, {.op = fused::kQuantizedMatMul}, {7, 1200}, {200, 1200});
  CheckByteLayer(
      random, {.op = fused::kQuantizedConv, .attributes = {{"pads", std::vector<int64_t>(4, 1)}}},
      {1, 30, 20, 128}, {2, 128, 3, 3});
  CheckByteLayer(random,
                 {.op = fused::kQuantizedConv, .attributes = {{"planar_input", int64_t{1}}}},
                 {1, 3, 4, 299}, {2, 3, 3, 3});
}

// The largest products, in the longest sum, give exactly the right answer.
TEST_P(QuantizedEngines, NothingSaturates) {
  CaseRandom random(7);
  constexpr int64_t kDepth = fused::kMaxQuantizedDepth;
  for (const int64_t weight : {-128, 127}) {
    const int64_t zero_point = -1 - weight;
    const VariantCase test{
        .op = fused::kQuantizedMatMul,
        .inputs = {random.Integers(DType::kUint8, {3, kDepth}, 255, 255),
                   random.Integers(DType::kInt8, {1, kDepth}, weight, weight), Tensor(), Tensor(),
                   FloatList({1}), random.Integers(DType::kInt8, {1}, zero_point, zero_point),
                   FloatList({1})},
        .constants = {fused::kQuantWeights, fused::kQuantWeightZeroPoints},
        .tolerance = 0};
    EXPECT_EQ(Evaluate(GetOp(test.op), kNewestOpset, {}, test.inputs)[0].values<float>()[0],
              static_cast<float>(255 * (weight - zero_point) * kDepth));
    CheckVariants(test);
  }
}

TEST_P(QuantizedEngines, ThreeByThreeConvolutions) {
  CaseRandom random(GetParam() ? 12 : 13);
  for (int trial = 0; trial < 16 && !HasFailure(); ++trial) {
    SCOPED_TRACE(trial);
    // The first has several blocks of tiles, and the second several slices of its inputs.
    const Shape spatial = trial == 0 ? Shape{17, 15} : random.Dims(2, 3, 7);
    const int64_t inputs = trial == 1 ? 144 : random.Pick({16, 16, 32, 80});
    const Shape pads = random.Dims(4, 0, 3);
    const VariantCase test{
        .op = fused::kQuantizedConv,
        .attributes = {{"pads", std::vector<int64_t>(pads.begin(), pads.end())}}};
    CheckByteLayer(random, test, ByteImage(random.Pick({1, 1, 2}), spatial, inputs),
                   {trial == 0 ? 9 : random.Pick({1, 8, 20, 41}), inputs, 3, 3});
  }
}

// Winograd's sums are up to four times the result, and must still be exact.
TEST_P(QuantizedEngines, LargestTransformedSumsAreExact) {
  CaseRandom random(14);
  for (const int64_t inputs : {cpu::kByteWinogradMostInputs, cpu::kByteWinogradMostInputs + 32}) {
    for (const int64_t weight : {-128, 127}) {
      const int64_t zero_point = -1 - weight;
      CheckVariants(
          {.op = fused::kQuantizedConv,
           .inputs = {random.Integers(DType::kUint8, {1, 4, 4, inputs}, 255, 255),
                      random.Integers(DType::kInt8, {2, inputs, 3, 3}, weight, weight), Tensor(),
                      Tensor(), FloatList({1, 1}),
                      random.Integers(DType::kInt8, {2}, zero_point, zero_point), FloatList({1})},
           .constants = {fused::kQuantWeights, fused::kQuantWeightZeroPoints},
           .tolerance = 0});
    }
  }
}

TEST(Quantized, Depthwise) {
  CaseRandom random(8);
  for (int trial = 0; trial < 40 && !HasFailure(); ++trial) {
    SCOPED_TRACE(trial);
    CheckByteConv(random, random.Pick({1, 3, 16, 21, 70}), 1, 1);
  }
}

TEST(Quantized, Pooling) {
  CaseRandom random(9);
  for (int trial = 0; trial < 60 && !HasFailure(); ++trial) {
    SCOPED_TRACE(trial);
    VariantCase test{.op = trial % 2 == 0 ? fused::kMaxPool : fused::kQuantizedAveragePool,
                     .tolerance = 0};
    const Shape spatial = AddByteWindow(random, random.OneIn(5) ? 1 : 2, test.attributes);
    const DType dtype = AnyByteType(random);
    test.attributes.Set("ceil_mode", random.Int(0, 1));
    test.inputs = {AnyBytes(random, dtype,
                            ByteImage(random.Int(1, 2), spatial, random.Pick({1, 16, 37, 70})))};
    if (test.op == fused::kQuantizedAveragePool) {
      test.attributes.Set("count_include_pad", random.Int(0, 1));
      if (random.OneIn(4)) test.attributes = {};
      AnyQuantizer(random, dtype, 0.1F).Write(test.attributes, 'a');
      AddByteResult(random, 0.1F, test);
    }
    CheckVariants(test);
  }
}

TEST(Quantized, SumsAndProducts) {
  CaseRandom random(10);
  for (int trial = 0; trial < 80 && !HasFailure(); ++trial) {
    SCOPED_TRACE(trial);
    VariantCase test{.op = trial % 2 == 0 ? fused::kQuantizedAdd : fused::kQuantizedMul};
    Shape shape = random.Dims(static_cast<int>(random.Int(0, 3)), 1, 21);
    if (random.OneIn(2)) shape = ByteImage(1, random.Dims(2, 1, 9), random.Int(1, 40));
    if (trial == 0) shape = {60000, 3};
    for (const char name : {'a', 'b'}) {
      Shape operand = shape;
      for (int axis = 0; axis < shape.rank() && trial > 0; ++axis)
        operand[axis] = random.OneIn(4) ? 1 : shape[axis];
      test.inputs.push_back(AnyBytes(random, AnyByteType(random), operand));
      AnyQuantizer(random, test.inputs.back().dtype(), 0.01F).Write(test.attributes, name);
    }
    AddByteResult(random, 0.02F, test);
    CheckVariants(test);
  }
}

TEST(Quantized, ConversionsAreExact) {
  CaseRandom random(11);
  for (const Shape& shape :
       {Shape{}, Shape{5}, Shape{3, 33}, Shape{1, 9, 7, 5}, Shape{1, 300, 501}}) {
    const DType dtype = AnyByteType(random);
    const Tensor bytes = AnyBytes(random, dtype, shape);
    const Tensor zero_point = AnyBytes(random, dtype, {});
    Tensor reals = random.Integers(DType::kFloat32, shape, -600, 600);  // A sixth are ties.
    CheckVariants(
        {.op = "DynamicQuantizeLinear", .inputs = {reals}, .output_count = 3, .tolerance = 0});
    const std::vector<float> specials = {NAN, HUGE_VALF, -HUGE_VALF, 1e30F};
    std::copy_n(specials.begin(), std::min(reals.values<float>().size(), specials.size()),
                reals.values<float>().begin());
    CheckVariants(
        {.op = "QuantizeLinear", .inputs = {reals, FloatList({6}), zero_point}, .tolerance = 0});
    CheckVariants({.op = "DequantizeLinear",
                   .inputs = {bytes, FloatList({0.3F}), zero_point},
                   .tolerance = 0});
    CheckVariants({.op = fused::kLookup,
                   .inputs = {bytes, AnyBytes(random, AnyByteType(random), {256})},
                   .tolerance = 0});
  }
}

}  // namespace
}  // namespace lamina
