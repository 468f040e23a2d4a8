#include <gtest/gtest.h>

#include <cfloat>
#include <cmath>

#include "kernels/variant_check.h"
#include "ops/forms/recurrent.h"
#include "ops/fused.h"

// Kernels that combine values along an axis: reductions, softmax, norms and recurrence.
namespace lamina {
namespace {

void CheckWithAnyDimensions(VariantCase test) {
  test.needs_dynamic_variant = true;
  CheckVariants(test);
}

void SetAtRandom(CaseRandom& random, Tensor& tensor, float value) {
  tensor.values<float>()[random.Int(0, tensor.shape().element_count() - 1)] = value;
}

TEST(ReductionVariants, NeighbouringAxes) {
  struct Reduction {
    Shape shape;
    std::vector<int64_t> axes;
  };
  const Reduction reductions[] = {{{1, 7, 7, 83}, {1, 2}},
                                  {{1, 23, 22, 70}, {2, 1}},
                                  {{3, 37, 5}, {1}},
                                  {{2, 5, 13, 11}, {-1, -2}},
                                  {{130, 135}, {1}},
                                  {{190, 135}, {0, 1}},
                                  {{4, 3}, {1}},
                                  {{5, 1, 20}, {1}},
                                  {{3, 0, 20}, {1}},
                                  {{3, 0}, {1}},
                                  {{64}, {0}},
                                  {{40, 64}, {0}}};
  CaseRandom random(1);
  for (const char* op :
       {"ReduceSum", "ReduceMean", "ReduceL2", "ReduceSumSquare", "ReduceMax", "ReduceMin"}) {
    for (const Reduction& reduction : reductions) {
      const float centre = random.Pick({-2.0F, 2.0F});
      Tensor input = random.Floats(reduction.shape, centre - 1, centre + 1);
      if (input.size_bytes() > 0 && random.OneIn(3)) SetAtRandom(random, input, NAN);
      const Attributes keep = {{"keepdims", random.Int(0, 1)}};
      CheckWithAnyDimensions({.op = op,
                              .attributes = keep,
                              .inputs = {input, Int64List(reduction.axes)},
                              .constants = {1}});
    }
    CheckWithAnyDimensions({.op = op,
                            .attributes = {{"axes", std::vector<int64_t>{1}}},
                            .inputs = {random.Floats({2, 9, 3})},
                            .opset = 11});
  }
}

TEST(ReductionVariants, ArgMaxTakesTheFirstTieOrNan) {
  CaseRandom random(6);
  for (int round = 0; round < 24; ++round) {
    const Shape shape = {random.Int(1, 3), random.Int(1, 70), random.Pick<int64_t>({1, 1, 3, 37})};
    Tensor input = random.Integers(DType::kFloat32, shape, -30, -1);
    for (int nans = round % 3 == 0 ? 4 : 0; nans > 0; --nans) SetAtRandom(random, input, NAN);
    CheckWithAnyDimensions(
        {.op = "ArgMax", .attributes = {{"axis", int64_t{1}}}, .inputs = {input}});
  }
}

TEST(ReductionVariants, GroupAndResponseNorm) {
  CaseRandom random(7);
  for (int round = 0; round < 12; ++round) {
    const int64_t groups = random.Int(1, 4);
    const Tensor x =
        random.Floats({random.Int(1, 2), groups * random.Int(1, 3), 3, random.Int(1, 13)}, -4, 4);
    const int opset = round % 2 == 0 ? 18 : 21;
    const Shape parameters = {opset < 21 ? groups : x.shape()[1]};
    CheckWithAnyDimensions({.op = "GroupNormalization",
                            .attributes = {{"num_groups", groups}},
                            .inputs = {x, random.Floats(parameters), random.Floats(parameters)},
                            .opset = opset});
    CheckWithAnyDimensions(
        {.op = "LRN", .attributes = {{"size", random.Int(1, 6)}, {"alpha", 0.5F}}, .inputs = {x}});
  }
}

TEST(ReductionVariants, EinsumOfTwoOperands) {
  struct Equation {
    const char* text;
    Shape first;
    Shape second;
  };
  const Equation equations[] = {{"bhid,bhjd->bhij", {2, 3, 19, 7}, {2, 3, 21, 7}},
                                {"bqc,bchw->bqhw", {1, 40, 64}, {1, 64, 20, 21}},
                                {"bij,bjk->kbi", {5, 60, 50}, {5, 50, 70}},
                                {"abcd,dcbe->ea", {5, 2, 3, 4}, {4, 3, 2, 17}},
                                {"...ij,...jk", {2, 1, 3, 4}, {5, 4, 2}},
                                {"iij,jk->ik", {3, 3, 5}, {5, 2}},
                                {"i,j->ji", {5}, {18}},
                                {"i,i", {33}, {33}},
                                {"ij,jk", {3, 0}, {0, 2}}};
  CaseRandom random(8);
  for (const Equation& equation : equations) {
    CheckWithAnyDimensions(
        {.op = "Einsum",
         .attributes = {{"equation", equation.text}},
         .inputs = {random.Floats(equation.first), random.Floats(equation.second)}});
  }
}

TEST(ReductionVariants, Softmax) {
  const Shape shapes[] = {{1, 1001}, {300, 2}, {140, 3},  {17, 4},    {33, 21},
                          {3, 10},   {20, 1},  {67, 130}, {2, 5, 37}, {3, 70, 50}};
  CaseRandom random(2);
  for (const char* op : {"Softmax", "LogSoftmax"}) {
    for (const Shape& shape : shapes) {
      // Far from zero, where e^x itself would overflow or vanish.
      const float centre = random.Pick({-200.0F, 0.0F, 200.0F});
      Tensor input = random.Floats(shape, centre - 6, centre + 6);
      SetAtRandom(random, input, -INFINITY);
      if (shape[0] > 1) SetAtRandom(random, input, NAN);
      for (const int opset : {11, 13}) {
        CheckWithAnyDimensions(
            {.op = op, .attributes = {{"axis", int64_t{1}}}, .inputs = {input}, .opset = opset});
      }
    }
  }
}

TEST(ReductionVariants, LayerAndInstanceNorm) {
  CaseRandom random(3);
  for (int round = 0; round < 32; ++round) {
    const int64_t channels = random.Pick<int64_t>({2, 7, 16, 65, 384});
    const Shape shape = {random.Int(1, 2), round % 8 == 0 ? 40 : random.Int(1, 5), channels};
    // A mean far above the deviation defeats a variance that is taken in one pass.
    const Tensor x =
        round % 4 == 0 && channels > 2 ? random.Floats(shape, 49, 51) : random.Floats(shape);
    const auto maybe = [&](const Shape& size) {
      return random.OneIn(2) ? random.Floats(size) : Tensor();
    };
    CheckWithAnyDimensions(
        {.op = fused::kLayerNorm,
         .attributes = {{"epsilon", 1e-2F}, {"rms", int64_t{round % 3 == 1}}},
         .inputs = {x, random.Floats({channels}), maybe({channels}), maybe(shape)},
         .tolerance = 3e-5});
    CheckWithAnyDimensions({.op = "InstanceNormalization",
                            .attributes = {{"epsilon", 1e-2F}},
                            .inputs = {x, random.Floats({shape[1]}), random.Floats({shape[1]})},
                            .tolerance = 3e-5});
  }
}

void AddRareOptions(CaseRandom& random, int64_t gates, int64_t directions, int64_t units,
                    VariantCase& test) {
  test.attributes.Set("clip", 0.9F);
  std::vector<std::string> functions(directions * std::max<int64_t>(gates - 1, 1));
  for (std::string& name : functions) {
    name = random.Pick({"Sigmoid", "Tanh", "Relu", "HardSigmoid", "Softsign"});
  }
  test.attributes.Set("activations", functions);
  if (gates != 4) return;
  test.attributes.Set("input_forget", random.Int(0, 1));
  test.inputs.push_back(random.Floats({directions, 3 * units}));
}

TEST(RecurrentVariants, DirectionsLayoutsAndLengths) {
  CaseRandom random(5);
  for (int round = 0; round < 48; ++round) {
    const char* const ops[] = {"RNN", "GRU", "GRU", "LSTM"};
    const int64_t gates = std::array{1, 3, 3, 4}[round % 4];
    const std::string direction = random.Pick({"forward", "reverse", "bidirectional"});
    const int64_t directions = direction == "bidirectional" ? 2 : 1;
    const int64_t steps = round < 4 ? 2 : random.Pick<int64_t>({0, 1, 3, 3, 19});
    const int64_t batch = random.Pick<int64_t>({1, 3});
    const int64_t depth = random.Int(1, 9);
    const int64_t units = round < 4 ? 190 : random.Pick<int64_t>({1, 5, 16, 21});
    const bool batch_first = random.OneIn(3);
    const Shape state =
        batch_first ? Shape{batch, directions, units} : Shape{directions, batch, units};
    const auto maybe = [&](const Tensor& tensor) { return random.OneIn(3) ? Tensor() : tensor; };
    VariantCase test = {.op = ops[round % 4],
                        .attributes = {{"direction", direction},
                                       {"hidden_size", units},
                                       {"layout", int64_t{batch_first}}},
                        .inputs = {random.Floats(batch_first ? Shape{batch, steps, depth}
                                                             : Shape{steps, batch, depth}),
                                   random.Floats({directions, gates * units, depth}),
                                   random.Floats({directions, gates * units, units}, -0.3F, 0.3F),
                                   maybe(random.Floats({directions, 2 * gates * units})),
                                   maybe(random.Integers(DType::kInt32, {batch}, steps / 2, steps)),
                                   maybe(random.Floats(state))},
                        .constants = {kRnnWeights, kRnnRecurrentWeights},
                        .output_count = gates == 4 ? 3 : 2};
    if (gates == 3) test.attributes.Set("linear_before_reset", int64_t{round % 2});
    if (gates == 4) test.inputs.push_back(maybe(random.Floats(state)));
    if (random.OneIn(5)) test.output_count = 1;
    if (round >= 36) AddRareOptions(random, gates, directions, units, test);
    CheckWithAnyDimensions(test);
  }
}

}  // namespace
}  // namespace lamina
