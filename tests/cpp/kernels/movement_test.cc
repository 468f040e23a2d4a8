#include <gtest/gtest.h>

#include <cmath>

#include "kernels/variant_check.h"
#include "ops/elementwise_program.h"
#include "ops/fused.h"

// Kernels that move data or work element by element.
namespace lamina {
namespace {

using Ints = std::vector<int64_t>;

Tensor TensorOfAnyType(CaseRandom& random, const Shape& shape, DType dtype = DType::kUndefined) {
  if (dtype == DType::kUndefined) {
    dtype = random.Pick({DType::kFloat32, DType::kFloat32, DType::kFloat32, DType::kUint8,
                         DType::kInt16, DType::kInt64});
  }
  return dtype == DType::kFloat32 ? random.Floats(shape) : random.Integers(dtype, shape, 0, 255);
}

// Short axes, and one that is longer than two vectors.
Shape ShapeWithLongAxis(CaseRandom& random, int rank) {
  Shape shape = random.Dims(rank, 1, 4);
  if (rank > 0) shape[static_cast<int>(random.Int(0, rank - 1))] = random.Int(1, 40);
  return shape;
}

Shape ShapeBroadcastingTo(CaseRandom& random, const Shape& shape) {
  if (random.OneIn(3)) return shape;
  Shape smaller = SubShape(shape, static_cast<int>(random.Int(0, shape.rank() / 2)), shape.rank());
  for (int axis = 0; axis < smaller.rank(); ++axis) {
    if (random.OneIn(2)) smaller[axis] = 1;
  }
  return smaller;
}

void CheckExactly(VariantCase test) {
  test.tolerance = 0;
  test.needs_dynamic_variant = true;
  CheckVariants(test);
}

void CheckChain(const std::vector<ElementwiseStep>& steps, std::vector<Tensor> inputs,
                double tolerance = 1e-5) {
  ElementwiseProgram program;
  for (const ElementwiseStep& step : steps) program.Append(step);
  VariantCase test = {.op = fused::kElementwise,
                      .inputs = std::move(inputs),
                      .tolerance = tolerance,
                      .needs_dynamic_variant = true};
  program.Write(test.attributes);
  CheckVariants(test);
}

TEST(ElementwiseVariants, EveryStepOnOrdinaryAndSpecialValues) {
  CaseRandom random(1);
  const Tensor special = FloatList({0, -0.0F, 1, -1, NAN, INFINITY, -INFINITY});
  for (int code = 0; code <= static_cast<int>(StepKind::kErf); ++code) {
    const ElementwiseStep step = {static_cast<StepKind>(code), 0, 1, {ActivationKind::kClip, 0, 6}};
    const Shape shape = {random.Int(33, 70)};
    CheckChain({step}, {random.Floats(shape, -3, 3), random.Floats(shape, -3, 3)});
    CheckChain({step}, {special, special.Reshaped({7, 1})});
  }
}

TEST(ElementwiseVariants, RandomChainsOverBroadcastInputs) {
  CaseRandom random(2);
  const std::vector<Shape> large = {
      {1, 41, 23, 19}, {1, 3, 5, 1100}, {1, 9, 7, 200}, {1, 2, 4420, 2}};
  for (int round = 0; round < 80; ++round) {
    Shape shape = ShapeWithLongAxis(random, static_cast<int>(random.Int(0, 5)));
    if (round % 4 == 0) shape = {1, random.Int(1, 9), random.Int(1, 9), random.Int(1, 40)};
    if (round < 8) shape = large[round / 2];
    const bool longest = round % 7 == 6;
    const int64_t input_count = longest ? ElementwiseProgram::kMaxInputs : random.Int(1, 4);
    std::vector<Tensor> inputs = {random.Floats(shape)};
    while (std::ssize(inputs) < input_count)
      inputs.push_back(random.Floats(ShapeBroadcastingTo(random, shape)));

    // Each step reads the one before it, and every input is read, so that nothing is dead.
    std::vector<ElementwiseStep> steps;
    const int64_t step_count = longest ? ElementwiseProgram::kMaxSteps : random.Int(input_count, 5);
    for (int index = 0; index < step_count; ++index) {
      const auto slots = static_cast<int>(input_count + index);
      StepKind kind = random.Pick({StepKind::kAdd, StepKind::kSub, StepKind::kMul, StepKind::kMax});
      if (index >= input_count && random.OneIn(3)) kind = StepKind::kActivate;
      const int other = index < input_count ? index : static_cast<int>(random.Int(0, slots - 1));
      steps.push_back({kind, slots - 1, other, random.AnyActivation()});
    }
    CheckChain(steps, inputs);
  }
}

// Errors are judged against the largest result, so each scale of input is a case of its own.
TEST(ElementwiseVariants, FunctionsAtEveryScale) {
  CaseRandom random(13);
  std::vector<Tensor> inputs = {FloatList({0, -0.0F, 0.5F, -1.5F, 2.5F, NAN, INFINITY, -INFINITY}),
                                random.Floats({50}, -31, -30), random.Floats({50}, 0.999F, 1.001F)};
  for (const float scale : {1e-20F, 1e-4F, 1.0F, 7.0F, 90.0F, 8000.0F, 1e9F})
    inputs.push_back(random.Floats({150}, -scale, scale));
  for (const Tensor& x : inputs) {
    for (const char* op :
         {"Softplus", "Mish", "Softsign", "Selu", "Sin", "Cos", "Floor", "Ceil", "Round"}) {
      CheckVariants({.op = op, .inputs = {x}, .tolerance = 5e-7});
    }
    for (const char* op : {"Elu", "Celu"}) {
      CheckVariants({.op = op, .attributes = {{"alpha", 0.7F}}, .inputs = {x}, .tolerance = 5e-7});
    }
    CheckVariants(
        {.op = "Pow", .inputs = {x, FloatList({random.Pick({0.3F, -1.5F})})}, .constants = {1}});
    CheckVariants(
        {.op = "Clip", .inputs = {x, FloatList({random.Pick({-0.5F, NAN})}), FloatList({2})}});
    CheckChain({{StepKind::kLog}}, {x}, 4e-7);
  }
  CheckChain({{StepKind::kLog}}, {FloatList({0x1p-126F, 0x1.fffffep127F})}, 4e-7);
}

TEST(ElementwiseVariants, Where) {
  CaseRandom random(3);
  for (int round = 0; round < 30; ++round) {
    const Shape shape = round == 0 ? Shape{130, 131} : ShapeWithLongAxis(random, round % 5);
    const Tensor yes = TensorOfAnyType(random, ShapeBroadcastingTo(random, shape));
    CheckExactly(
        {.op = "Where",
         .inputs = {random.Integers(DType::kBool, ShapeBroadcastingTo(random, shape), 0, 1), yes,
                    TensorOfAnyType(random, shape, yes.dtype())}});
  }
}

TEST(ElementwiseVariants, ComparisonsAndLogic) {
  CaseRandom random(12);
  for (int round = 0; round < 8; ++round) {
    const Shape shape = round == 0 ? Shape{3, 37} : ShapeWithLongAxis(random, round % 4);
    const auto operands = [&](DType dtype) {
      const int64_t least = dtype == DType::kBool ? 0 : -1;
      std::vector<Tensor> both = {
          random.Integers(dtype, ShapeBroadcastingTo(random, shape), least, 1),
          random.Integers(dtype, shape, least, 1)};
      if (dtype == DType::kFloat32) both[1].values<float>()[0] = NAN;
      if (random.OneIn(2)) std::swap(both[0], both[1]);
      return both;
    };
    for (const char* op : {"Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"}) {
      for (const DType dtype : {DType::kFloat32, DType::kInt64})
        CheckExactly({.op = op, .inputs = operands(dtype)});
    }
    for (const char* op : {"And", "Or"}) CheckExactly({.op = op, .inputs = operands(DType::kBool)});
    CheckExactly({.op = "Not", .inputs = {operands(DType::kBool)[0]}});
    CheckExactly({.op = "IsNaN", .inputs = {operands(DType::kFloat32)[0]}});
  }
}

void CheckCast(const Tensor& input, DType to) {
  CheckExactly({.op = "Cast", .attributes = {{"to", static_cast<int64_t>(to)}}, .inputs = {input}});
}

TEST(ElementwiseVariants, CastsOfIntegers) {
  CaseRandom random(4);
  for (const DType from :
       {DType::kUint8, DType::kInt8, DType::kInt16, DType::kInt32, DType::kInt64}) {
    CheckCast(random.Integers(from, {37}, -200, 200), DType::kFloat32);
  }
  CheckCast(random.Integers(DType::kInt64, {37}, -(int64_t{1} << 40), int64_t{1} << 40),
            DType::kInt32);
  CheckCast(random.Integers(DType::kInt32, {37}, INT32_MIN, INT32_MAX), DType::kInt64);
  CheckCast(random.Integers(DType::kInt64, {37}, -1, 1), DType::kBool);
  for (const DType to : {DType::kFloat32, DType::kInt64})
    CheckCast(random.Integers(DType::kBool, {37}, 0, 1), to);
}

TEST(ElementwiseVariants, CastsOfEveryHalfAndEveryTie) {
  constexpr int kHalves = 1 << 16;
  Tensor halves = Tensor::Uninitialized(DType::kFloat16, {kHalves});
  std::vector<float> floats = {65519.9F, 65520, 1e30F, -INFINITY, NAN, 1e-30F};
  for (int bits = 0; bits < kHalves; ++bits) halves.values<uint16_t>()[bits] = bits;
  for (uint16_t bits = 0; bits < 0x7BFF; ++bits) {
    const float tie =
        (ToFloat(Float16{bits}) + ToFloat(Float16{static_cast<uint16_t>(bits + 1)})) / 2;
    floats.push_back(bits % 3 == 0 ? -tie : tie);
    if (bits % 16 == 0) floats.push_back(std::nextafter(tie, bits % 32 == 0 ? 0 : INFINITY));
  }
  CheckCast(halves, DType::kFloat32);
  CheckCast(FloatList(floats), DType::kFloat16);
}

TEST(MovementVariants, Transpose) {
  CaseRandom random(5);
  const auto check = [&](const Tensor& input, const Ints& order) {
    CheckExactly({.op = "Transpose", .attributes = {{"perm", order}}, .inputs = {input}});
  };
  for (const int64_t channels : {1, 2, 3, 4, 5, 16, 37, 131}) {
    check(random.Floats({2, channels, 7, 11}), {0, 2, 3, 1});
    check(random.Floats({2, 7, 11, channels}), {0, 3, 1, 2});
  }
  check(random.Floats({1, 3, 80, 81}), {0, 2, 3, 1});
  check(TensorOfAnyType(random, {300, 70}, DType::kUint8), {1, 0});
  for (int round = 0; round < 50; ++round) {
    const int rank = 1 + round % 6;
    check(TensorOfAnyType(random, ShapeWithLongAxis(random, rank)), random.Permutation(rank));
  }
}

TEST(MovementVariants, ConcatAndSplit) {
  CaseRandom random(6);
  for (int round = 0; round < 40; ++round) {
    Shape shape = round == 0 ? Shape{50, 41, 20} : ShapeWithLongAxis(random, 1 + round % 4);
    if (round % 3 == 1) shape = {1, random.Int(1, 6), random.Int(1, 6), random.Int(1, 20)};
    const auto axis = static_cast<int>(round == 0 ? 2 : random.Int(0, shape.rank() - 1));
    const Attributes attributes = {{"axis", int64_t{round % 2 == 0 ? axis : axis - shape.rank()}}};
    std::vector<Tensor> parts = {TensorOfAnyType(random, shape)};
    Ints sizes = {shape[axis]};
    Shape whole = shape;
    for (int64_t more = random.Int(0, 3); more > 0; --more) {
      whole[axis] += shape[axis] = sizes.emplace_back(random.Int(0, 19));
      parts.push_back(TensorOfAnyType(random, shape, parts[0].dtype()));
    }
    CheckExactly({.op = "Concat", .attributes = attributes, .inputs = parts});
    CheckExactly({.op = "Split",
                  .attributes = attributes,
                  .inputs = {TensorOfAnyType(random, whole), Int64List(sizes)},
                  .constants = {1},
                  .output_count = static_cast<int>(sizes.size())});
  }
}

TEST(MovementVariants, SliceWithFixedOrVariableBounds) {
  CaseRandom random(7);
  for (int round = 0; round < 60; ++round) {
    const Shape shape = ShapeWithLongAxis(random, 1 + round % 4);
    Ints axes = random.Permutation(shape.rank());
    axes.resize(random.Int(1, shape.rank()));
    Ints starts;
    Ints ends;
    Ints steps;
    for (const int64_t axis : axes) {
      const int64_t step =
          steps.emplace_back(random.Pick<int64_t>({1, 1, 1, 2, -1, -3, INT64_MAX}));
      const int64_t margin = random.Int(0, shape[static_cast<int>(axis)] / 3);
      starts.push_back(step > 0 ? margin : -1 - margin);
      ends.push_back(step > 0 ? random.Pick<int64_t>({-1, INT64_MAX}) : INT64_MIN);
    }
    CheckExactly({.op = "Slice",
                  .inputs = {TensorOfAnyType(random, shape), Int64List(starts), Int64List(ends),
                             Int64List(axes), Int64List(steps)},
                  .constants = random.OneIn(2) ? InputSet{1, 2, 3, 4} : InputSet{3}});
  }
}

TEST(MovementVariants, PadInEveryMode) {
  CaseRandom random(8);
  for (int round = 0; round < 60; ++round) {
    const std::string mode = random.Pick({"constant", "reflect", "edge", "wrap"});
    Shape shape = ShapeWithLongAxis(random, 1 + round % 4);
    if (mode == "constant" && round % 5 == 0) shape[0] = 0;
    Ints pads;
    for (int index = 0; index < 2 * shape.rank(); ++index) {
      pads.push_back(random.Pick<int64_t>({0, 0, 1, 2, shape.rank() < 3 ? 21 : 3}));
    }
    const Tensor input = TensorOfAnyType(random, shape);
    const Tensor value = random.OneIn(2) ? TensorOfAnyType(random, {}, input.dtype()) : Tensor();
    CheckExactly({.op = "Pad",
                  .attributes = {{"mode", mode}},
                  .inputs = {input, Int64List(pads), value},
                  .constants = {1}});
  }
  CheckExactly({.op = "Pad",
                .attributes = {{"pads", Ints{1, 2, 3, 0}}, {"value", 2.5F}},
                .inputs = {random.Floats({3, 4})},
                .opset = 9});
}

TEST(MovementVariants, ExpandAndPixelShuffles) {
  CaseRandom random(9);
  for (int round = 0; round < 20; ++round) {
    const Shape shape = ShapeWithLongAxis(random, 1 + round % 4);
    CheckExactly({.op = "Expand",
                  .inputs = {TensorOfAnyType(random, ShapeBroadcastingTo(random, shape)),
                             Int64List({shape.begin(), shape.end()})}});
    const int64_t block = random.Int(1, 3);
    const Shape small = {random.Int(1, 2), random.Int(1, 3), random.Int(1, 4), random.Int(1, 35)};
    CheckExactly({.op = "DepthToSpace",
                  .attributes = {{"blocksize", block}, {"mode", random.Pick({"DCR", "CRD"})}},
                  .inputs = {TensorOfAnyType(
                      random, {small[0], small[1] * block * block, small[2], small[3]})}});
    CheckExactly({.op = "SpaceToDepth",
                  .attributes = {{"blocksize", block}},
                  .inputs = {TensorOfAnyType(
                      random, {small[0], small[1], small[2] * block, small[3] * block})}});
  }
}

TEST(MovementVariants, Gather) {
  CaseRandom random(10);
  for (int round = 0; round < 40; ++round) {
    const Shape shape = round == 0 ? Shape{3, 9, 384} : ShapeWithLongAxis(random, 1 + round % 3);
    const auto axis = static_cast<int>(round == 0 ? 1 : random.Int(0, shape.rank() - 1));
    const Tensor indices = random.Integers(random.Pick({DType::kInt32, DType::kInt64}),
                                           round == 0 ? Shape{17} : random.Dims(round % 3, 1, 5),
                                           -shape[axis], shape[axis] - 1);
    CheckExactly({.op = "Gather",
                  .attributes = {{"axis", int64_t{axis}}},
                  .inputs = {TensorOfAnyType(random, shape), indices}});
  }
}

TEST(MovementVariants, GatherRefusesAnIndexOutsideTheAxis) {
  const Attributes attributes;
  const Tensor data = FloatList({1, 2, 3});
  Tensor result = FloatList({0, 0});
  ThreadPool pool(1);
  for (const int64_t index : {int64_t{3}, int64_t{-4}, INT64_MIN}) {
    const Tensor indices = Int64List({0, index});
    const TensorView inputs[] = {ViewOf(data), ViewOf(indices)};
    TensorView outputs[] = {ViewOf(result)};
    const Operation op = {&GetOp("Gather"), kNewestOpset, &attributes, inputs, outputs};
    EXPECT_THROW(BuiltInRegistry()
                     ->FindVariant("copy.gather", "Gather", 1)
                     ->prepare(op, {})
                     ->Run(op, {pool}),
                 Error);
  }
}

TEST(ResizeVariants, EveryFilterOnAnyAxes) {
  CaseRandom random(11);
  for (int round = 0; round < 60; ++round) {
    const std::string mode = random.Pick({"nearest", "nearest", "linear", "linear", "cubic"});
    // Channels last, channels first, then any axes at all.
    const int layout = round % 3;
    Shape shape = layout == 2 ? ShapeWithLongAxis(random, 1 + round / 3 % 4) : random.Dims(4, 1, 5);
    if (layout < 2) shape[3] = random.Int(1, 20);
    if (shape.rank() == 4 && random.OneIn(2)) shape[0] = 1;
    if (round < 2) shape = {1, 24, 25, 33};
    std::vector<float> scales(shape.rank(), 1);
    Ints sizes(shape.begin(), shape.end());
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (layout == 2 ? random.OneIn(2) : axis <= layout || axis > layout + 2) continue;
      scales[axis] = round < 2 ? 1.2F : random.Pick({0.4F, 1.0F, 1.1F, 2.0F, 2.5F});
      sizes[axis] = random.Int(1, 2 * shape[axis]);
    }
    VariantCase test = {
        .op = "Resize",
        .attributes = {{"mode", round < 2 ? "linear" : mode},
                       {"coordinate_transformation_mode",
                        random.Pick({"half_pixel", "align_corners", "asymmetric"})},
                       {"antialias", int64_t{mode != "nearest" && random.OneIn(3)}}},
        .inputs = {mode == "nearest" && round >= 2 ? TensorOfAnyType(random, shape)
                                                   : random.Floats(shape),
                   {},
                   FloatList(scales)},
        .needs_dynamic_variant = true};
    if (round >= 2 && random.OneIn(3)) test.inputs = {test.inputs[0], {}, {}, Int64List(sizes)};
    CheckVariants(test);
  }
  CheckExactly({.op = "Upsample",
                .inputs = {random.Floats({1, 3, 4, 5}), FloatList({1, 1, 2, 2})},
                .constants = {1},
                .opset = 9});
}

TEST(ResizeVariants, RepeatingEachNumberOfARowTwice) {
  CaseRandom random(17);
  for (const int64_t width : {1, 7, 16, 43}) {
    CheckVariants(
        {.op = "Resize", .inputs = {random.Floats({1, 3, 2, width}), {}, FloatList({1, 1, 2, 2})}});
  }
}

TEST(ResizeVariants, CropsThatReachOutside) {
  CaseRandom random(15);
  for (const std::string mode : {"nearest", "linear", "cubic"}) {
    CheckVariants(
        {.op = "Resize",
         .attributes = {{"mode", mode},
                        {"coordinate_transformation_mode", std::string("tf_crop_and_resize")},
                        {"extrapolation_value", 7.0F}},
         .inputs = {random.Floats({2, 9, 20}), FloatList({0, -0.3F, 0.2F, 1, 0.8F, 1.4F}), Tensor(),
                    Int64List({2, 9, 23})},
         .constants = {1, 3}});
  }
}

TEST(ResizeVariants, GridSampleInEveryModeAndRank) {
  CaseRandom random(16);
  for (int round = 0; round < 18; ++round) {
    const int axes = 1 + round % 3;
    const Shape image = random.Dims(axes + 2, 1, 5);
    Shape grid = random.Dims(axes + 1, 2, 4);
    grid[0] = image[0];
    grid.push_back(axes);
    CheckVariants({.op = "GridSample",
                   .attributes = {{"align_corners", int64_t{round % 2}},
                                  {"mode", std::array{"nearest", "linear", "cubic"}[round / 6]},
                                  {"padding_mode", random.Pick({"zeros", "border", "reflection"})}},
                   .inputs = {random.Floats(image), random.Floats(grid, -1.6F, 1.6F)}});
  }
}

TEST(ResizeVariants, GridSampleInsideAndOutsideTheImage) {
  CaseRandom random(14);
  for (int round = 0; round < 12; ++round) {
    const Shape image = round == 0 ? Shape{2, 16, 9, 9} : random.Dims(4, 1, 5);
    Tensor grid = random.Floats({image[0], round == 0 ? 15 : 3, 11, 2}, -1.6F, 1.6F);
    grid.values<float>()[0] = random.Pick({NAN, INFINITY, -1e30F});
    CheckVariants({.op = "GridSample",
                   .attributes = {{"align_corners", int64_t{round % 2}},
                                  {"padding_mode", round % 4 < 2 ? "zeros" : "border"}},
                   .inputs = {random.Floats(image), grid},
                   .needs_dynamic_variant = true});
  }
}

}  // namespace
}  // namespace lamina
