// What neither ONNX's node tests nor ONNX Runtime can judge: results that ONNX leaves undefined,
// shapes that are partly known, and the words of refusals.

#include <gtest/gtest.h>

#include <cmath>
#include <limits>

#include "ops/elementwise_program.h"
#include "ops/fused.h"
#include "ops/op_testing.h"

namespace lamina::op_testing {
namespace {

constexpr int64_t kLargestInt = std::numeric_limits<int64_t>::max();
constexpr int64_t kSmallestInt = std::numeric_limits<int64_t>::min();

TEST(TensorOps, IntegersWrapAround) {
  const Tensor extremes = Int64s({kSmallestInt, kLargestInt});
  ExpectResult({"Add", {extremes, Int64s({1})}}, Int64s({kSmallestInt + 1, kSmallestInt}));
  ExpectResult({"Div", {extremes, Int64s({-1})}}, Int64s({kSmallestInt, -kLargestInt}));
  ExpectResult({"Mod", {extremes, Int64s({-1})}}, Int64s({0, 0}));
  ExpectResult({"Abs", {extremes}}, extremes);
  ExpectResult({"Pow", {Int64s({3, 2, -1, 2}), Int64s({39, -1, -3, 64})}},
               Int64s({4052555153018976267, 0, -1, 0}));
  const Tensor bytes = Typed(DType::kUint8, {2}, {200, 9});
  ExpectResult({"Mul", {bytes, bytes}}, Typed(DType::kUint8, {2}, {64, 81}));
  ExpectResult({"BitShift", {bytes, bytes}, {{"direction", "LEFT"}}},
               Typed(DType::kUint8, {2}, {0, 0}));
  ExpectResult(
      {"Range", {Int64Scalar(kSmallestInt), Int64Scalar(kLargestInt), Int64s({kLargestInt})}},
      Int64s({kSmallestInt, -1, kLargestInt - 1}));
}

TEST(TensorOps, FloatsSaturateToIntegers) {
  const Tensor values = Floats({5}, {NAN, 1e30, -1e30, -1.9, 127.9});
  const auto cast_to = [&](DType dtype) {
    return Call{"Cast", {values}, {{"to", static_cast<int64_t>(dtype)}}};
  };
  ExpectResult(cast_to(DType::kInt64), Int64s({0, kLargestInt, kSmallestInt, -1, 127}));
  ExpectResult(cast_to(DType::kUint8), Typed(DType::kUint8, {5}, {0, 255, 0, 0, 127}));
}

TEST(TensorOps, NanIsTheExtreme) {
  const Tensor values = Floats({4}, {1, NAN, 3, NAN});
  ExpectResult({"ReduceMin", {values}}, Floats({1}, {NAN}));
  ExpectResult({"ArgMax", {values}}, Int64s({1}));
  ExpectResult({"Relu", {values}}, values);
  ExpectResult({.op = "TopK", .inputs = {values, Int64s({3})}}, Floats({3}, {NAN, NAN, 3}));
}

TEST(TensorOps, AnyNonZeroByteIsTrue) {
  const uint8_t bytes[] = {0, 2, 255};
  const Tensor flags = Tensor::Copy(DType::kBool, {3}, bytes);
  ExpectResult({"Not", {flags}}, Typed(DType::kBool, {3}, {1, 0, 0}));
  ExpectResult({"And", {flags, Typed(DType::kBool, {}, {1})}}, Typed(DType::kBool, {3}, {0, 1, 1}));
}

TEST(TensorOps, ElementwiseChainsBroadcast) {
  ElementwiseProgram program;
  program.Append({StepKind::kSub, 0, 1});
  program.Append({StepKind::kActivate, 2, 2, {ActivationKind::kClip, 0, 3}});
  program.Append({StepKind::kMul, 3, 1});
  Call call{fused::kElementwise, {Counting({2, 3}), Floats({2, 1}, {1, -2})}};
  program.Write(call.attributes);
  ExpectResult(call, Floats({2, 3}, {0, 0, 1, -6, -6, -6}));
}

TEST(TensorOps, ShapeRulesKeepWhatIsKnown) {
  constexpr int64_t kBatch = SymbolDim(0);
  constexpr int64_t kLength = SymbolDim(1);
  constexpr int64_t kAny = kUnknownDim;
  const TensorView tokens{DType::kFloat32, {kBatch, kLength, 12}};
  const TensorView unknown_pair{DType::kInt64, {2}};
  std::vector<Tensor> kept;
  const auto list = [&](const Ints& values) { return ViewOf(kept.emplace_back(Int64s(values))); };
  const std::pair<Shape, Shape> cases[] = {
      {InferShape("Reshape", {tokens, list({0, 0, -1, 4})}), {kBatch, kLength, 3, 4}},
      {InferShape("Reshape", {tokens, list({0, -1, 3, 4})}), {kBatch, kLength, 3, 4}},
      {InferShape("Reshape", {tokens, list({-1, 12})}), {kAny, 12}},
      {InferShape("Reshape", {tokens, unknown_pair}), {kAny, kAny}},
      {InferShape("Flatten", {tokens}), {kBatch, kAny}},
      {InferShape("Squeeze", {tokens}), Shape::UnknownRank()},
      {InferShape("Unsqueeze", {tokens, list({1})}), {kBatch, 1, kLength, 12}},
      {InferShape("Slice", {tokens, list({0, 2}), list({kLargestInt, -2}), list({1, 2})}),
       {kBatch, kLength, 8}},
      {InferShape("Slice", {tokens, unknown_pair, unknown_pair}), {kAny, kAny, 12}},
      {InferShape("Concat", {tokens, tokens}, {{"axis", int64_t{-1}}}), {kBatch, kLength, 24}},
      {InferShape("Concat", {{DType::kFloat32, {kAny}}, tokens}, {{"axis", int64_t{1}}}),
       tokens.shape},
      {InferShape("Clip", {tokens, {DType::kFloat32, {0, kAny}}}), tokens.shape},
      {InferShape("Pad", {tokens, list({0, 1, 1, 0, 0, 1})}), {kBatch, kAny, 14}},
      {InferShape("Expand", {tokens, unknown_pair}), {kBatch, kAny, 12}},
      {InferShape("Gather", {tokens, list({0, 1})}, {{"axis", int64_t{1}}}), {kBatch, 2, 12}},
      {InferShape("ReduceMean", {tokens, list({-1})}), {kBatch, kLength, 1}},
      {InferShape("Transpose", {tokens}), {12, kLength, kBatch}},
      {InferShape("NonZero", {tokens}), {3, kAny}},
  };
  int index = 0;
  for (const auto& [actual, expected] : cases) {
    EXPECT_TRUE(actual == expected) << "case " << index << " gave " << actual.ToString();
    ++index;
  }
}

TEST(TensorOps, RefusalsNameTheCause) {
  const Tensor matrix = Counting({2, 3});
  const Attributes first_axis = {{"axis", int64_t{0}}};
  ExpectRefusal({"Add", {matrix, Int64s({1})}}, "input 1 is int64, and must be float32");
  ExpectRefusal({"Add", {matrix, Counting({2})}}, "2x3 and 2 cannot be broadcast");
  ExpectRefusal({"Concat", {matrix, Counting({2, 4})}, first_axis}, "input 1 has the shape 2x4");
  ExpectRefusal({"Transpose", {matrix}, {{"perm", Ints{1, -1}}}}, "axis 1 is listed twice");
  ExpectRefusal({"Squeeze", {matrix, Int64s({0})}}, "axis 0 of the shape 2x3 is not 1");
  ExpectRefusal({"ReduceMax", {matrix}, {{"axes", Ints{0}}}}, "an input, not an attribute");
  ExpectRefusal({"Slice", {matrix, Int64s({0}), Int64s({1}), {}, Int64s({0})}}, "a step is 0");
  ExpectRefusal({"Split", {matrix, Int64s({1, 2})}, {}, 13, 2}, "the parts add up to 3");
  ExpectRefusal({"Pad", {matrix, Int64s({-2, 0, -1, 0})}}, "remove more than the 2 elements");
  ExpectRefusal({"Expand", {matrix, Int64s({kLargestInt, 1, 1})}}, "does not fit in 64 bits");
  ExpectRefusal({"Dropout", {matrix, {}, Typed(DType::kBool, {}, {1})}}, "training mode");
}

}  // namespace
}  // namespace lamina::op_testing
