#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "kernels/variant_check.h"
#include "ops/forms/narrow.h"
#include "ops/forms/recurrent.h"

namespace lamina {
namespace {

// Codes, scales and zero points, for weights of up to about `limit`.
std::vector<Tensor> RandomCoding(CaseRandom& random, const Shape& shape, const Shape& of_scales,
                                 float limit) {
  const DType dtype = random.Pick({DType::kFloat16, DType::kBFloat16, DType::kInt8, DType::kUint8});
  if (IsFloat(dtype)) {
    const Attributes to_half = {{"to", static_cast<int64_t>(dtype)}};
    const std::array floats = {random.Floats(shape, -limit, limit)};
    return {Evaluate(GetOp("Cast"), kNewestOpset, to_half, floats)[0],
            random.OneIn(2) ? random.Floats(of_scales) : Tensor(), Tensor()};
  }
  const int64_t low = dtype == DType::kInt8 ? -128 : 0;
  return {random.Integers(dtype, shape, low, low + 255),
          random.Floats(of_scales, -limit / 128, limit / 128),
          random.OneIn(3) ? Tensor() : random.Integers(DType::kFloat32, of_scales, low, low + 255)};
}

// Each optional operand, and the activation, is drawn at random.
VariantCase NarrowLayerCase(CaseRandom& random, std::string_view op, Attributes attributes,
                            const Shape& x, const Shape& weights, const Shape& y) {
  const int64_t channels = y.back();
  const int64_t depth = weights.element_count() / channels;
  const float limit = 2 / std::sqrt(static_cast<float>(depth));
  const std::vector<Tensor> coding =
      RandomCoding(random, weights, {random.OneIn(3) ? 1 : channels}, limit);
  random.AnyActivation().Write(attributes);
  return {.op = op,
          .attributes = std::move(attributes),
          .inputs = {random.Floats(x), coding[0],
                     random.OneIn(2) ? random.Floats({channels}) : Tensor(),
                     random.OneIn(2) ? random.Floats(y) : Tensor(), Tensor(), coding[1], coding[2]},
          .constants = {fused::kNarrowCodes, fused::kNarrowScales, fused::kNarrowZeroPoints},
          .needs_dynamic_variant = true};
}

void CheckNarrowProduct(CaseRandom& random, int64_t rows, int64_t depth, int64_t columns) {
  const bool transposed = random.OneIn(2);
  const VariantCase test = NarrowLayerCase(
      random, fused::kNarrowMatMul, {{"transpose_b", int64_t{transposed}}}, {rows, 1, depth},
      transposed ? Shape{columns, depth} : Shape{depth, columns}, {rows, 1, columns});
  EXPECT_EQ(CheckVariants(test).size(), 2);
}

TEST(NarrowVariants, ProductsOfEveryTileShape) {
  CaseRandom random(1);
  for (int64_t rows = 1; rows <= 9; ++rows) {
    for (int64_t columns = 1; columns <= 140; columns += random.Int(7, 23)) {
      CheckNarrowProduct(random, rows, random.Int(1, 50), columns);
    }
  }
}

TEST(NarrowVariants, ProductsThatAreCutIntoBlocks) {
  const std::array<int64_t, 3> cases[] = {{1, 900, 300}, {3, 500, 200}, {280, 400, 70},
                                          {700, 30, 40}, {9, 800, 200}, {60, 700, 24},
                                          {60, 100, 200}};
  CaseRandom random(2);
  for (int round = 0; round < 2; ++round) {
    for (const auto& sizes : cases) CheckNarrowProduct(random, sizes[0], sizes[1], sizes[2]);
  }
}

TEST(NarrowVariants, Convolutions) {
  CaseRandom random(3);
  for (int round = 0; round < 48; ++round) {
    const int64_t kernel = random.Pick({1, 3});
    const int64_t groups = random.Pick({1, 1, 2});
    const int64_t batch = random.Pick({1, 1, 2});
    const int64_t side = round % 8 == 0 ? 6 : random.Pick({1, 2, 5, 9});
    const int64_t inputs = round % 8 == 0 ? 140 : random.Int(1, 30);
    const int64_t outputs = groups * random.Int(1, 70);
    const Attributes attributes = {{"group", groups},
                                   {"pads", std::vector<int64_t>(4, kernel / 2)}};
    VariantCase test = NarrowLayerCase(
        random, fused::kNarrowConv, attributes, {batch, side, side, groups * inputs},
        {outputs, inputs, kernel, kernel}, {batch, side, side, outputs});
    if (random.OneIn(5)) {
      test.inputs[fused::kConvInputScale] = random.Floats({batch, 1, 1, groups * inputs});
    }
    CheckVariants(test);
  }
}

TEST(NarrowVariants, RecurrentLayers) {
  CaseRandom random(5);
  for (int round = 0; round < 24; ++round) {
    const int64_t gates = std::array{1, 3, 3, 4}[round % 4];
    const int64_t directions = random.Int(1, 2);
    const int64_t units = round < 4 ? 130 : random.Pick({5, 16, 21});
    const int64_t depth = random.Int(1, 30);
    VariantCase test = {
        .op =
            gates == 1 ? fused::kNarrowRnn : (gates == 3 ? fused::kNarrowGru : fused::kNarrowLstm),
        .attributes = {{"direction", std::string(directions == 2 ? "bidirectional" : "forward")},
                       {"layout", random.Int(0, 1)},
                       {"linear_before_reset", int64_t{round % 4 == 1}}},
        .inputs = std::vector<Tensor>(12),
        .constants = {kRnnWeights, kRnnRecurrentWeights, 8, 9, 10, 11},
        .needs_dynamic_variant = true};
    test.inputs[kRnnX] = random.Floats({random.Pick({1, 2, 6}), random.Pick({1, 2, 6}), depth});
    test.inputs[kRnnBias] = random.Floats({directions, 2 * gates * units});
    for (const int input : {kRnnWeights, kRnnRecurrentWeights}) {
      const std::vector<Tensor> coding =
          RandomCoding(random, {directions, gates * units, input == kRnnWeights ? depth : units},
                       {random.OneIn(3) ? 1 : directions * gates * units}, 0.1F);
      test.inputs[input] = coding[0];
      std::copy_n(coding.begin() + 1, 2, test.inputs.begin() + fused::RecurrentScalesInput(input));
    }
    CheckVariants(test);
  }
}

TEST(NarrowVariants, WideningWithAnyBroadcast) {
  CaseRandom random(4);
  for (int round = 0; round < 60; ++round) {
    const Shape shape =
        round % 10 == 0 ? Shape{30, 33, 31} : random.Dims(static_cast<int>(random.Int(0, 4)), 1, 9);
    Shape of_scales = SubShape(shape, static_cast<int>(random.Int(0, shape.rank())), shape.rank());
    for (int axis = 0; axis < of_scales.rank(); ++axis) {
      if (random.OneIn(2)) of_scales[axis] = 1;
    }
    CheckVariants(
        {.op = fused::kWiden, .inputs = RandomCoding(random, shape, of_scales, 1), .tolerance = 0});
  }
}

TEST(NarrowVariants, EveryHalfWidensExactly) {
  Tensor halves = Tensor::Uninitialized(DType::kFloat16, {1 << 16});
  uint16_t bits = 0;
  for (uint16_t& half : std::span(static_cast<uint16_t*>(halves.data()), 1 << 16)) half = bits++;
  CheckVariants({.op = fused::kWiden, .inputs = {halves}, .tolerance = 0});
}

}  // namespace
}  // namespace lamina
