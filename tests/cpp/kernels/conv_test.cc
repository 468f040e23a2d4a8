#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "kernels/variant_check.h"
#include "ops/fused.h"

namespace lamina {
namespace {

struct WindowSide {
  int64_t input = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_begin = 0;
  int64_t pad_end = 0;
};

struct ConvSizes {
  std::vector<WindowSide> sides;
  int64_t batch = 1;
  int64_t group_inputs = 1;
  int64_t group_outputs = 1;
  int64_t groups = 1;
  bool planar = false;
};

WindowSide RandomSide(CaseRandom& random, int64_t kernel, int64_t stride, int64_t dilation,
                      int64_t most_spare) {
  const int64_t extent = (kernel - 1) * dilation + 1;
  const int64_t most_pad = random.OneIn(8) ? extent + 1 : extent - 1;
  WindowSide side = {0, kernel, stride, dilation, random.Int(0, most_pad), random.Int(0, most_pad)};
  side.input =
      std::max<int64_t>(extent - side.pad_begin - side.pad_end, 1) + random.Int(0, most_spare);
  return side;
}

std::vector<WindowSide> RandomSides(CaseRandom& random) {
  std::vector<WindowSide> sides(random.OneIn(5) ? 1 : 2);
  for (WindowSide& side : sides) {
    side = RandomSide(random, random.Int(1, 5), random.Pick({1, 1, 2, 3}),
                      random.Pick({1, 1, 2, 3}), 12);
  }
  return sides;
}

Attributes WindowAttributes(const std::vector<WindowSide>& sides) {
  const auto list = [&](std::initializer_list<int64_t WindowSide::*> fields) {
    std::vector<int64_t> values;
    for (const auto field : fields) {
      for (const WindowSide& side : sides) values.push_back(side.*field);
    }
    return values;
  };
  return {{"kernel_shape", list({&WindowSide::kernel})},
          {"strides", list({&WindowSide::stride})},
          {"dilations", list({&WindowSide::dilation})},
          {"pads", list({&WindowSide::pad_begin, &WindowSide::pad_end})}};
}

Shape WithSides(Shape shape, const std::vector<WindowSide>& sides, int64_t WindowSide::*field) {
  for (const WindowSide& side : sides) shape.push_back(side.*field);
  return shape;
}

Shape ImageOfSides(int64_t batch, const std::vector<WindowSide>& sides, int64_t channels) {
  Shape shape = WithSides({batch}, sides, &WindowSide::input);
  shape.push_back(channels);
  return shape;
}

// Each optional operand, and the activation, is drawn at random.
VariantCase ConvCase(CaseRandom& random, const ConvSizes& sizes) {
  const int64_t inputs = sizes.group_inputs * sizes.groups;
  const int64_t outputs = sizes.group_outputs * sizes.groups;
  VariantCase test = {.op = fused::kConv,
                      .attributes = WindowAttributes(sizes.sides),
                      .constants = {fused::kConvWeights, fused::kConvBias},
                      .needs_dynamic_variant = true};
  test.attributes.Set("group", sizes.groups);
  test.attributes.Set("planar_input", int64_t{sizes.planar});
  random.AnyActivation().Write(test.attributes);

  std::vector<WindowSide> output_sides = sizes.sides;
  for (WindowSide& side : output_sides) {
    const int64_t reach = (side.kernel - 1) * side.dilation + 1;
    side.input = (side.input + side.pad_begin + side.pad_end - reach) / side.stride + 1;
  }
  const Shape weights = WithSides({outputs, sizes.group_inputs}, sizes.sides, &WindowSide::kernel);
  // Sums stay near 1, where the activations bend.
  const int64_t depth = weights.element_count() / outputs;
  const float weight_limit = 2 / std::sqrt(static_cast<float>(depth));
  const auto sometimes = [&](int64_t one_in, const Shape& shape) {
    return random.OneIn(one_in) ? random.Floats(shape) : Tensor();
  };
  test.inputs = {
      random.Floats(sizes.planar ? WithSides({sizes.batch, inputs}, sizes.sides, &WindowSide::input)
                                 : ImageOfSides(sizes.batch, sizes.sides, inputs)),
      random.Floats(weights, -weight_limit, weight_limit), sometimes(2, {outputs}),
      sometimes(3, ImageOfSides(sizes.batch, output_sides, outputs)),
      sometimes(5, ImageOfSides(sizes.batch, std::vector<WindowSide>(sizes.sides.size()), inputs))};
  return test;
}

void ExpectChecks(std::string_view variant, const VariantCase& test) {
  const std::vector<std::string_view> checked = CheckVariants(test);
  EXPECT_NE(std::find(checked.begin(), checked.end(), variant), checked.end()) << variant;
}

TEST(ConvVariants, AnyWindow) {
  CaseRandom random(1);
  for (int round = 0; round < 80; ++round) {
    const ConvSizes sizes = {.sides = RandomSides(random),
                             .batch = random.Pick({1, 1, 2}),
                             .group_inputs = random.Int(1, 19),
                             .group_outputs = random.Int(1, 40),
                             .groups = random.Pick({1, 1, 2, 3}),
                             .planar = random.OneIn(4)};
    ExpectChecks("conv.direct", ConvCase(random, sizes));
  }
}

TEST(ConvVariants, Pointwise) {
  CaseRandom random(2);
  for (int round = 0; round < 40; ++round) {
    const ConvSizes sizes = {.sides = {{random.Int(1, 12)}, {random.Int(1, 12)}},
                             .batch = random.Pick({1, 1, 2}),
                             .group_inputs = random.Int(1, 70),
                             .group_outputs = random.Int(1, 150)};
    ExpectChecks("conv.pointwise", ConvCase(random, sizes));
  }
}

TEST(ConvVariants, LayersThatAreCutIntoBlocks) {
  const ConvSizes cases[] = {
      {.sides = {{4, 3, 1, 1, 1, 1}, {5, 3, 2, 1, 1, 1}},
       .group_inputs = 150,
       .group_outputs = 110},
      {.sides = {{7, 5, 1, 1, 2, 2}, {6, 3, 1, 1, 1, 1}}, .group_inputs = 50, .group_outputs = 20},
      {.sides = {{40, 3, 2, 2, 1, 1}, {41, 3, 1, 1, 1, 1}}, .group_inputs = 33, .group_outputs = 7},
      {.sides = {{3, 3, 1, 1, 1, 1}, {300, 3, 1, 2, 2, 2}}, .group_inputs = 17, .group_outputs = 9},
      {.sides = {{3000, 9, 2, 1, 4, 4}}, .group_inputs = 6, .group_outputs = 18},
      {.sides = {{50, 7, 2, 1, 3, 3}, {99, 7, 2, 1, 3, 3}},
       .group_inputs = 3,
       .group_outputs = 8,
       .planar = true},
      {.sides = {{30, 3, 1, 1, 1, 1}, {31, 1}},
       .group_inputs = 20,
       .group_outputs = 24,
       .groups = 2},
      {.sides = {{17}, {17}}, .group_inputs = 400, .group_outputs = 130},
  };
  CaseRandom random(3);
  for (const ConvSizes& sizes : cases) ExpectChecks("conv.direct", ConvCase(random, sizes));
}

// Both tile sizes must meet the same bound as the direct sum, 1e-5 of the largest output.
TEST(ConvVariants, Winograd) {
  CaseRandom random(6);
  const auto check = [&](const ConvSizes& sizes) {
    VariantCase test = ConvCase(random, sizes);
    test.inputs.pop_back();  // It takes no input scale.
    ExpectChecks("conv.winograd4", test);
  };
  for (int round = 0; round < 40; ++round) {
    check({.sides = {RandomSide(random, 3, 1, 1, 14), RandomSide(random, 3, 1, 1, 14)},
           .batch = random.Pick({1, 1, 2}),
           .group_inputs = random.Pick<int64_t>({16, random.Int(1, 40)}),
           .group_outputs = random.Int(1, 40)});
  }
  const auto square = [](int64_t side) {
    return std::vector<WindowSide>(2, {side, 3, 1, 1, 1, 1});
  };
  check({.sides = square(45), .group_inputs = 16, .group_outputs = 20});  // Many blocks.
  check({.sides = square(6), .group_inputs = 400, .group_outputs = 24});  // Long sums.
  check({.sides = square(7), .group_inputs = 24, .group_outputs = 300});  // Many groups.
}

TEST(ConvVariants, Depthwise) {
  CaseRandom random(4);
  for (int round = 0; round < 128; ++round) {
    ConvSizes sizes = {.sides = RandomSides(random),
                       .batch = random.Pick({1, 1, 1, 2}),
                       .groups = random.Pick<int64_t>({8, 16, random.Int(2, 50)})};
    if (round % 4 != 0) {
      sizes.sides.back() = RandomSide(random, random.Pick({3, 5, 7, 13}), random.Int(1, 2), 1, 18);
    } else if (round % 8 == 0) {
      sizes.sides.back() = RandomSide(random, random.Pick({3, 5, 7}), 1, random.Int(2, 4), 30);
    }
    ExpectChecks("conv.depthwise", ConvCase(random, sizes));
  }
  // Large enough for threads, which divide the first by rows and the second by columns.
  for (const int64_t height : {36, 4}) {
    const ConvSizes sizes = {.sides = {{height, 5, 1, 1, 2, 2}, {900 / height, 5, 1, 1, 2, 2}},
                             .groups = 35};
    ExpectChecks("conv.depthwise", ConvCase(random, sizes));
  }
}

TEST(ConvVariants, NarrowGroups) {
  CaseRandom random(10);
  for (int round = 0; round < 32; ++round) {
    const int64_t size = random.Pick({4, 8});
    ConvSizes sizes = {.sides = RandomSides(random),
                       .batch = random.Pick({1, 1, 2}),
                       .group_inputs = size,
                       .group_outputs = size,
                       .groups = 16 * random.Int(1, 3) / size};
    if (round == 0) sizes.sides = {{40, 3, 1, 1, 1, 1}, {37, 3, 1, 1, 1, 1}};  // For threads.
    VariantCase test = ConvCase(random, sizes);
    test.inputs.pop_back();
    ExpectChecks("conv.grouped", test);
  }
}

TEST(ConvVariants, WindowsThatMostlyMissTheInput) {
  constexpr int64_t kFar = 1'000'000;
  const WindowSide sides[] = {{0, 3, 1, 1, 2, 2},
                              {1, 3, 1, 1, 5, 5},
                              {4, 3, kFar, 1, 0, 0},
                              {4, 3, kFar, 1, kFar, kFar},
                              {4, 3, 1, kFar, kFar, kFar}};
  CaseRandom random(9);
  for (const WindowSide& height : sides) {
    for (const WindowSide& width : sides) {
      CheckVariants(ConvCase(random, {.sides = {height, width},
                                      .group_inputs = 3,
                                      .group_outputs = 5,
                                      .planar = random.OneIn(3)}));
      CheckVariants(ConvCase(random, {.sides = {height, width}, .groups = 9}));
    }
  }
}

// Winograd pays with enough channels, and its larger tile with enough pixels to reuse the weights.
TEST(ConvVariants, TheChoiceFollowsTheShapes) {
  const auto choose = [](int64_t side, int64_t channels, int64_t kernel, int64_t groups,
                         Target target) {
    const Attributes attributes = {{"pads", std::vector<int64_t>(4, kernel / 2)},
                                   {"group", groups}};
    const TensorView inputs[] = {{DType::kFloat32, {1, side, side, channels}},
                                 {DType::kFloat32, {channels, channels / groups, kernel, kernel}}};
    TensorView outputs[1];
    const Operation op = {&GetOp(fused::kConv), kNewestOpset, &attributes, inputs, outputs,
                          {fused::kConvWeights}};
    InferOutputs(op);
    std::vector<const Variant*> variants = BuiltInRegistry()->Applicable(op);
    std::erase_if(variants, [](const Variant* each) { return IsStorageOnly(each->compute_dtype); });
    const auto is_faster = [&](const Variant* a, const Variant* b) {
      return a->estimate_ns(op, Processor::Usual(target)) <
             b->estimate_ns(op, Processor::Usual(target));
    };
    return (*std::min_element(variants.begin(), variants.end(), is_faster))->id;
  };
  for (const Target target : {Target::kX86V4, Target::kX86V3}) {
    EXPECT_EQ(choose(56, 64, 3, 1, target), "conv.winograd4");
    EXPECT_EQ(choose(kUnknownDim, 64, 3, 1, target), "conv.winograd4");
    EXPECT_EQ(choose(6, 512, 3, 1, target), "conv.winograd2");
    EXPECT_EQ(choose(1, 512, 3, 1, target), "conv.direct");
    EXPECT_EQ(choose(56, 3, 3, 1, target), "conv.direct");
    EXPECT_EQ(choose(56, 64, 1, 1, target), "conv.pointwise");
    EXPECT_EQ(choose(56, 2, 3, 2, target), "conv.depthwise");
  }
}

TEST(ConvVariants, ChannelsFirst) {
  CaseRandom random(8);
  for (int round = 0; round < 30; ++round) {
    std::vector<WindowSide> sides(random.Pick({1, 2, 3, 3}));
    for (WindowSide& side : sides) {
      side =
          RandomSide(random, random.Int(1, 3), random.Pick({1, 1, 2}), random.Pick({1, 1, 2}), 7);
    }
    const int64_t groups = random.Pick({1, 1, 2});
    const int64_t group_inputs = random.Int(1, 24);
    const int64_t outputs = groups * random.Int(1, 14);
    VariantCase test = {
        .op = "Conv",
        .attributes = WindowAttributes(sides),
        .inputs = {random.Floats(WithSides({random.Int(1, 2), groups * group_inputs}, sides,
                                           &WindowSide::input)),
                   random.Floats(WithSides({outputs, group_inputs}, sides, &WindowSide::kernel)),
                   random.OneIn(2) ? random.Floats({outputs}) : Tensor()},
        .needs_dynamic_variant = true};
    test.attributes.Set("group", groups);
    CheckVariants(test);
  }
}

VariantCase TransposedConvCase(CaseRandom& random, ConvSizes sizes) {
  std::vector<int64_t> output_padding;
  for (WindowSide& side : sizes.sides) {
    output_padding.push_back(random.Int(0, side.stride - 1));
    const int64_t spare = (side.input - 1) * side.stride + (side.kernel - 1) * side.dilation;
    side.pad_begin = std::min(side.pad_begin, spare);
    side.pad_end = std::min(side.pad_end, spare - side.pad_begin);
  }
  const int64_t inputs = sizes.group_inputs * sizes.groups;
  VariantCase test = {
      .op = fused::kConvTranspose,
      .attributes = WindowAttributes(sizes.sides),
      .inputs = {random.Floats(ImageOfSides(sizes.batch, sizes.sides, inputs)),
                 random.Floats(
                     WithSides({inputs, sizes.group_outputs}, sizes.sides, &WindowSide::kernel),
                     -0.3f, 0.3f),
                 random.OneIn(2) ? random.Floats({sizes.group_outputs * sizes.groups}) : Tensor()},
      .constants = {fused::kConvWeights, fused::kConvBias},
      .needs_dynamic_variant = true};
  test.attributes.Set("group", sizes.groups);
  test.attributes.Set("output_padding", output_padding);
  random.AnyActivation().Write(test.attributes);
  return test;
}

TEST(ConvVariants, Transposed) {
  CaseRandom random(7);
  for (int round = 0; round < 60; ++round) {
    ConvSizes sizes = {
        .sides = RandomSides(random), .batch = random.Pick({1, 1, 2}), .groups = random.Int(1, 20)};
    if (round % 4 != 0) {
      sizes.groups = random.Pick({1, 1, 2, 3});
      sizes.group_inputs = random.Int(1, 12);
      sizes.group_outputs = random.Int(1, 20);
    }
    CheckVariants(TransposedConvCase(random, sizes));
  }
  const std::vector<WindowSide> large[] = {{{20, 4, 2, 1, 1, 1}, {21, 4, 2, 1, 1, 1}},
                                           {{2, 3, 2}, {300, 3, 2, 2, 1, 0}},
                                           {{500, 8, 4, 1, 2, 2}}};
  for (const std::vector<WindowSide>& sides : large) {
    CheckVariants(
        TransposedConvCase(random, {.sides = sides, .group_inputs = 5, .group_outputs = 50}));
  }
}

TEST(PoolVariants, AnyWindow) {
  CaseRandom random(5);
  for (int round = 0; round < 80; ++round) {
    std::vector<WindowSide> sides = RandomSides(random);
    if (round % 3 == 0)
      sides.assign(2, RandomSide(random, random.Int(2, 3), random.Int(1, 2), 1, 12));
    const bool is_max = round % 2 == 0;
    VariantCase test = {
        .op = is_max ? fused::kMaxPool : fused::kAveragePool,
        .attributes = WindowAttributes(sides),
        .inputs = {random.Floats(ImageOfSides(random.Pick({1, 1, 2}), sides, random.Int(1, 100)))},
        .needs_dynamic_variant = true};
    test.attributes.Set("ceil_mode", random.Int(0, 1));
    if (!is_max) test.attributes.Set("count_include_pad", random.Int(0, 1));
    if (round % 5 == 0) {
      for (float& value : test.inputs[0].values<float>()) {
        if (random.OneIn(3)) value = std::numeric_limits<float>::quiet_NaN();
      }
    }
    CheckVariants(test);
  }
}

}  // namespace
}  // namespace lamina
