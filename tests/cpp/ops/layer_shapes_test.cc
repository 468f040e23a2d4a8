#include <gtest/gtest.h>

#include "ops/forms/window.h"
#include "ops/op_testing.h"

namespace lamina::op_testing {
namespace {

TensorView FloatsOfShape(const Shape& shape) { return {DType::kFloat32, shape}; }

TEST(LayerShapes, ConvolutionLearnsFromItsWeights) {
  const TensorView weights = FloatsOfShape({8, 3, 3, 3});
  EXPECT_EQ(InferShape("Conv", {FloatsOfShape(Shape::UnknownRank()), weights}),
            (Shape{kUnknownDim, 8, kUnknownDim, kUnknownDim}));
  // A size that the window keeps stays the same symbol, which lets residuals be fused.
  const Shape image = {SymbolDim(0), 3, SymbolDim(1), SymbolDim(2)};
  EXPECT_EQ(InferShape("Conv", {FloatsOfShape(image), weights}, {{"pads", Ints{1, 0, 1, 0}}}),
            (Shape{SymbolDim(0), 8, SymbolDim(1), kUnknownDim}));
}

TEST(LayerShapes, FaultsAreNamed) {
  const Tensor image = Counting({1, 2, 2, 2});
  ExpectRefusal({"Conv", {image, Counting({1, 3, 1, 1})}}, "the number of channels: 2 and 3");
  ExpectRefusal({"Conv", {image, Counting({1, 2, 3, 3})}}, "does not fit");
  ExpectRefusal({"Conv", {image, image}, {{"strides", Ints{1, 0}}}}, "strides is 0");
  ExpectRefusal({"MaxPool", {image}, {{"kernel_shape", Ints{1, int64_t{1} << 40}}}}, "at most");
  ExpectRefusal({"MatMul", {image, Counting({3, 2})}}, "the inner sizes are 2 and 3");
  ExpectRefusal({"Resize", {image}}, "either scales or sizes");
}

TEST(LayerShapes, TapRangesAreThoseInsideTheInput) {
  for (const int64_t dilation : {1, 2, 5}) {
    const WindowAxis axis{
        .input = 4, .kernel = 3, .stride = 2, .dilation = dilation, .pad_begin = 7, .pad_end = 2};
    for (int64_t position = 0; position < 8; ++position) {
      int64_t padded = 0;
      for (int64_t tap = 0; tap < axis.kernel; ++tap) {
        const int64_t input = axis.first_input(position) + tap * dilation;
        EXPECT_EQ(input >= 0 && input < 4,
                  tap >= axis.first_tap(position) && tap < axis.end_tap(position));
        padded += input < 6 ? 1 : 0;
      }
      EXPECT_EQ(axis.padded_taps(position), padded);
    }
  }
}

TEST(LayerShapes, ResizeNamesTheRowsThatItReads) {
  const Tensor scales = Floats({4}, {1, 2, 2, 1});
  const TensorView inputs[] = {FloatsOfShape({1, 8, 8, 3}), {}, ViewOf(scales)};
  TensorView output;
  const auto rows_read = [&](const char* mode, RowRange rows) {
    const Attributes attributes = {{"mode", mode}};
    const Operation op{&GetOp("Resize"), kNewestOpset, &attributes, inputs, {&output, 1}};
    InferOutputs(op);
    return op.def->input_rows(op, 0, rows);
  };
  EXPECT_EQ(rows_read("nearest", {4, 8}), (RowRange{2, 4}));
  EXPECT_EQ(rows_read("linear", {4, 8}), (RowRange{1, 5}));
  EXPECT_EQ(rows_read("cubic", {12, 16}), (RowRange{4, 8}));
}

}  // namespace
}  // namespace lamina::op_testing
