#include "ops/op_testing.h"

#include <gtest/gtest.h>

#include <cmath>

namespace lamina::op_testing {

Tensor Typed(DType dtype, const Shape& shape, const std::vector<double>& values) {
  if (shape.element_count() != std::ssize(values)) ThrowInvalid("the test gives a wrong count");
  Tensor tensor = Tensor::Zeros(dtype, shape);
  int64_t index = 0;
  for (const double value : values) StoreFromDouble(dtype, tensor.data(), index++, value);
  return tensor;
}

Tensor Floats(const Shape& shape, const std::vector<double>& values) {
  return Typed(DType::kFloat32, shape, values);
}

Tensor Int64s(const Ints& values) {
  if (values.empty()) return Tensor::Zeros(DType::kInt64, {0});
  return Tensor::Copy(DType::kInt64, {std::ssize(values)}, values.data());
}

Tensor Int64Scalar(int64_t value) { return Tensor::Copy(DType::kInt64, {}, &value); }

Tensor Counting(const Shape& shape) {
  Tensor tensor = Tensor::Zeros(DType::kFloat32, shape);
  float next = 0;
  for (float& value : tensor.values<float>()) value = next++;
  return tensor;
}

std::vector<Tensor> RunCall(const Call& call) {
  return Evaluate(GetOp(call.op), call.opset, call.attributes, call.inputs, call.outputs);
}

void ExpectTensor(const Tensor& actual, const Tensor& expected, double tolerance) {
  ASSERT_EQ(DTypeName(actual.dtype()), DTypeName(expected.dtype()));
  ASSERT_EQ(actual.shape().ToString(), expected.shape().ToString());
  for (int64_t index = 0; index < expected.shape().element_count(); ++index) {
    if (expected.dtype() == DType::kInt64) {
      ASSERT_EQ(ViewOf(actual).IntAt(index), ViewOf(expected).IntAt(index)) << "at " << index;
    }
    const double got = ViewOf(actual).DoubleAt(index);
    const double wanted = ViewOf(expected).DoubleAt(index);
    if (got == wanted || (std::isnan(got) && std::isnan(wanted))) continue;
    ASSERT_NEAR(got, wanted, tolerance) << "at " << index;
  }
}

void ExpectResult(const Call& call, const Tensor& expected, double tolerance) {
  SCOPED_TRACE(call.op);
  ExpectTensor(RunCall(call)[0], expected, tolerance);
}

void ExpectRefusal(const Call& call, std::string_view words) {
  try {
    RunCall(call);
    ADD_FAILURE() << call.op << " was accepted; expected: " << words;
  } catch (const Error& error) {
    EXPECT_NE(std::string_view(error.what()).find(words), std::string_view::npos)
        << call.op << " said: " << error.what() << "; expected: " << words;
  }
}

Shape InferShape(std::string_view op, const std::vector<TensorView>& inputs,
                 const Attributes& attributes, int opset, int outputs) {
  std::vector<TensorView> results(outputs);
  InferOutputs({&GetOp(op), opset, &attributes, inputs, results});
  return results[0].shape;
}

}  // namespace lamina::op_testing
