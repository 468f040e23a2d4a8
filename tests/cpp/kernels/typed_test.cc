#include <gtest/gtest.h>

#include <cmath>

#include "base/tensor/dtype.h"
#include "kernels/variant_check.h"

// Kernels that take every common type.
namespace lamina {
namespace {

using enum DType;

// Over the type's whole range, so that sums wrap, and with every special float.
Tensor AnyValues(CaseRandom& random, DType dtype, const Shape& shape) {
  if (dtype == kBool) return random.Integers(dtype, shape, 0, 1);
  if (!IsFloat(dtype)) {
    const int64_t largest = random.OneIn(3) ? 3 : int64_t{1} << 61;
    return random.Integers(dtype, shape, -largest, largest);
  }
  Tensor values = Tensor::Uninitialized(dtype, shape);
  for (int64_t index = 0; index < shape.element_count(); ++index) {
    const double special = random.Pick<double>(
        {0, -0.0, NAN, INFINITY, -INFINITY, 0x1p31, -0x1p31, 0x1p63, 255.5, -1e30});
    StoreFromDouble(dtype, values.data(), index,
                    random.OneIn(6) ? special : static_cast<double>(random.Int(-1200, 1200)) / 4);
  }
  return values;
}

void CheckBitForBit(VariantCase test) {
  SCOPED_TRACE(std::string(test.op) + " of " + std::string(DTypeName(test.inputs[0].dtype())));
  test.tolerance = 0;
  CheckVariants(test);
}

void CheckBinary(CaseRandom& random, std::string_view op, DType dtype,
                 const Attributes& attributes = {}) {
  const Shape shape = {2, random.Int(1, 5), random.Pick<int64_t>({3, 37, 130})};
  const Shape other = random.Pick<Shape>({shape, {shape[2]}, {shape[1], 1}, {}});
  CheckBitForBit({.op = op,
                  .attributes = attributes,
                  .inputs = {AnyValues(random, dtype, shape), AnyValues(random, dtype, other)},
                  .needs_dynamic_variant = true});
}

TEST(TypedVariants, ArithmeticComparisonsAndBits) {
  CaseRandom random(1);
  for (const DType dtype : {kInt8, kUint8, kInt32, kInt64, kFloat64}) {
    for (const char* op : {"Add", "Sub", "Mul", "Min", "Max", "Equal", "Less", "LessOrEqual",
                           "Greater", "GreaterOrEqual"}) {
      CheckBinary(random, op, dtype);
    }
    const Tensor x = AnyValues(random, dtype, {67});
    CheckBitForBit({.op = "Clip", .inputs = {x, AnyValues(random, dtype, {})}});
    CheckBitForBit({.op = "Clip", .inputs = {x, Tensor(), AnyValues(random, dtype, {})}});
    if (dtype == kUint8) continue;
    for (const char* op : {"Abs", "Neg", "Relu", "Sign"}) CheckBitForBit({.op = op, .inputs = {x}});
  }
  for (const DType dtype : {kUint8, kUint32, kUint64}) {
    for (const char* op : {"BitwiseAnd", "BitwiseOr", "BitwiseXor"}) CheckBinary(random, op, dtype);
    CheckBitForBit({.op = "BitwiseNot", .inputs = {AnyValues(random, dtype, {67})}});
    for (const std::string direction : {"LEFT", "RIGHT"}) {
      CheckBitForBit(
          {.op = "BitShift",
           .attributes = {{"direction", direction}},
           .inputs = {AnyValues(random, dtype, {99}), random.Integers(dtype, {99}, 0, 70)}});
    }
  }
  for (const char* op : {"Xor", "Equal"}) CheckBinary(random, op, kBool);
}

TEST(TypedVariants, OperandsLongerThanAPiece) {
  CaseRandom random(2);
  for (const Shape& other : {Shape{17, 1}, Shape{1100}}) {
    CheckBitForBit(
        {.op = "Sub",
         .inputs = {AnyValues(random, kInt64, other), AnyValues(random, kInt64, {2, 17, 1100})}});
  }
}

TEST(TypedVariants, Quotients) {
  CaseRandom random(3);
  CheckBinary(random, "Div", kFloat64);
  CheckBinary(random, "Mod", kFloat32, {{"fmod", int64_t{1}}});
  CheckBitForBit({.op = "Mod",
                  .attributes = {{"fmod", int64_t{1}}},
                  .inputs = {random.Floats({999}, -1e6F, 1e6F), random.Floats({999}, 0.1F, 9)}});
  CheckBitForBit(
      {.op = "Div",
       .inputs = {AnyValues(random, kUint8, {40, 1}), random.Integers(kUint8, {90}, 1, 255)}});
  const int32_t dividends[] = {INT32_MIN, INT32_MAX, INT32_MAX - 1, -7, 0};
  const int32_t divisors[] = {-1, 1, 2, -3, INT32_MAX, INT32_MIN};
  CheckBitForBit(
      {.op = "Div",
       .inputs = {Tensor::Copy(kInt32, {5, 1}, dividends), Tensor::Copy(kInt32, {6}, divisors)}});
}

TEST(TypedVariants, FloatFunctions) {
  CaseRandom random(4);
  const Tensor any = AnyValues(random, kFloat32, {99});
  for (const char* op : {"IsInf", "Sign", "ThresholdedRelu"})
    CheckBitForBit({.op = op, .inputs = {any}});
  CheckBitForBit({.op = "Sqrt", .inputs = {AnyValues(random, kFloat64, {40})}});
  CheckVariants({.op = "Pow", .inputs = {random.Floats({40}, -1, 4), random.Floats({40})}});
  for (const Tensor& x :
       {any, random.Floats({300}), random.Floats({40}, -1e-9F, 1e-9F), FloatList({1, -1})}) {
    for (const char* op : {"Acos", "Asin", "Atan"})
      CheckVariants({.op = op, .inputs = {x}, .tolerance = 3e-7});
  }
}

TEST(TypedVariants, FunctionsOfDoublesAreRightToTheirLastPlaces) {
  CaseRandom random(9);
  for (const char* op : {"Exp", "Tanh", "Sigmoid"}) {
    CheckVariants({.op = op, .inputs = {AnyValues(random, kFloat64, {99})}, .tolerance = 1e-15});
    for (const float x : {-708.0F, -30.0F, -0.4F, 1e-20F, 0.3F, 2.0F, 19.0F, 709.0F}) {
      const double value = x;
      CheckVariants(
          {.op = op, .inputs = {Tensor::Copy(kFloat64, {1}, &value)}, .tolerance = 1e-15});
    }
  }
}

TEST(TypedVariants, Casts) {
  CaseRandom random(5);
  const auto check = [&](DType from, DType to) {
    CheckBitForBit({.op = "Cast",
                    .attributes = {{"to", static_cast<int64_t>(to)}},
                    .inputs = {AnyValues(random, from, {130})}});
  };
  for (const DType from : {kFloat32, kInt8, kUint8, kInt32, kInt64, kBool}) {
    for (const DType to : {kFloat32, kInt8, kUint8, kInt32, kInt64, kBool}) {
      if (from != to) check(from, to);
    }
  }
  check(kFloat32, kFloat64);
  check(kFloat64, kFloat32);
}

TEST(TypedVariants, CodesWithAScaleForEachIndex) {
  CaseRandom random(6);
  const Shape shape = {3, 5, 37};
  int axis = 0;
  for (const DType dtype : {kInt8, kUint8, kInt16, kUint16, kInt32}) {
    axis = (axis + 1) % 3;
    const Attributes attributes = {{"axis", int64_t{axis}}};
    const Tensor scales = random.Integers(kFloat32, {shape[axis]}, 1, 4);  // These give ties.
    const Tensor points = AnyValues(random, dtype, {shape[axis]});
    CheckBitForBit({.op = "DequantizeLinear",
                    .attributes = attributes,
                    .inputs = {AnyValues(random, dtype, shape), scales}});
    if (dtype == kInt32) continue;
    CheckBitForBit({.op = "DequantizeLinear",
                    .attributes = attributes,
                    .inputs = {AnyValues(random, dtype, shape), scales, points}});
    CheckBitForBit({.op = "QuantizeLinear",
                    .attributes = attributes,
                    .inputs = {AnyValues(random, kFloat32, shape), scales, points}});
  }
}

TEST(TypedVariants, ReductionsAndRunningTotals) {
  CaseRandom random(7);
  for (const Shape& shape :
       {Shape{3, 1}, Shape{300, 3}, Shape{3, 37}, Shape{2, 1301}, Shape{2, 9, 37}}) {
    for (const char* op : {"ReduceSum", "ReduceProd", "ReduceMax", "ReduceMin"}) {
      const DType dtype = random.Pick({kUint8, kInt32, kInt64});
      CheckBitForBit({.op = op,
                      .inputs = {AnyValues(random, dtype, shape), Int64List({1})},
                      .constants = {1}});
    }
    CheckBitForBit(
        {.op = "ReduceMax",
         .inputs = {AnyValues(random, random.Pick({kFloat64, kBool}), shape), Int64List({1})},
         .constants = {1}});
    CheckVariants({.op = "ReduceProd",
                   .inputs = {random.Floats(shape, 0.9F, 1.1F), Int64List({1})},
                   .constants = {1}});
  }
  for (const char* op : {"CumSum", "CumProd"}) {
    for (const int64_t reverse : {0, 1}) {
      CheckVariants({.op = op,
                     .attributes = {{"reverse", reverse}},
                     .inputs = {reverse == 0 ? random.Floats({2, 7, 19})
                                             : AnyValues(random, kInt64, {2, 7, 19}),
                                Int64List({-2})},
                     .constants = {1}});
    }
  }
}

TEST(TypedVariants, ProductsAndDistances) {
  CaseRandom random(8);
  const std::pair<Shape, Shape> shapes[] = {
      {{5, 9}, {9, 70}}, {{2, 1, 3, 4}, {3, 4, 5}}, {{7}, {7, 3}}, {{6, 7}, {7}}, {{2, 0}, {0, 3}}};
  for (const auto& [a, b] : shapes) {
    for (const DType dtype : {kInt32, kInt64, kFloat64}) {
      CheckBitForBit(
          {.op = "MatMul",
           .inputs = {random.Integers(dtype, a, -99, 99), random.Integers(dtype, b, -99, 99)}});
    }
  }
  for (const std::string metric : {"sqeuclidean", "euclidean"}) {
    for (const DType dtype : {kFloat32, kFloat64}) {
      CheckVariants({.op = "com.microsoft.CDist",
                     .attributes = {{"metric", metric}},
                     .inputs = {random.Integers(dtype, {6, 11}, -9, 9),
                                random.Integers(dtype, {70, 11}, -9, 9)}});
    }
  }
}

TEST(TypedVariants, Col2Im) {
  CaseRandom random(9);
  for (int round = 0; round < 12; ++round) {
    const int rank = 1 + round % 3;
    std::vector<int64_t> image, block, strides, dilations,
        pads(2 * rank);  // NOLINT(readability-isolate-declaration)
    Shape columns = {2, 2, 1};
    for (int axis = 0; axis < rank; ++axis) {
      const int64_t extent =
          (block.emplace_back(random.Int(1, 3)) - 1) * dilations.emplace_back(random.Int(1, 2)) + 1;
      pads[axis] = random.Int(0, 2);
      pads[rank + axis] = random.Int(0, 2);
      const int64_t padded =
          image.emplace_back(random.Int(5, rank == 1 ? 40 : 7)) + pads[axis] + pads[rank + axis];
      columns[1] *= block.back();
      columns[2] *= (padded - extent) / strides.emplace_back(random.Int(1, 2)) + 1;
    }
    CheckVariants({.op = "Col2Im",
                   .attributes = {{"strides", strides}, {"dilations", dilations}, {"pads", pads}},
                   .inputs = {random.Floats(columns), Int64List(image), Int64List(block)},
                   .constants = {1, 2}});
  }
}

}  // namespace
}  // namespace lamina
