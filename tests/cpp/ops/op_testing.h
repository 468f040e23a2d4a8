#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ops/op.h"

namespace lamina::op_testing {

using Ints = std::vector<int64_t>;  // For list attributes.

Tensor Typed(DType dtype, const Shape& shape, const std::vector<double>& values);
Tensor Floats(const Shape& shape, const std::vector<double>& values);
Tensor Int64s(const Ints& values);  // A vector.
Tensor Int64Scalar(int64_t value);
Tensor Counting(const Shape& shape);  // float32: 0, 1, 2, ...

// One use of an operator. An undefined tensor is an omitted input.
struct Call {
  std::string_view op;
  std::vector<Tensor> inputs;
  Attributes attributes;
  int opset = kNewestOpset;
  int outputs = 1;
};

std::vector<Tensor> RunCall(const Call& call);

// Fails the test unless output 0 has the expected type, shape and, within `tolerance`, values.
void ExpectResult(const Call& call, const Tensor& expected, double tolerance = 1e-6);
void ExpectTensor(const Tensor& actual, const Tensor& expected, double tolerance = 1e-6);
// Fails the test unless the call throws an Error whose message contains `words`.
void ExpectRefusal(const Call& call, std::string_view words);

// Output 0's shape, from inputs that may be partly known. ViewOf(tensor) gives a known value.
Shape InferShape(std::string_view op, const std::vector<TensorView>& inputs,
                 const Attributes& attributes = {}, int opset = kNewestOpset, int outputs = 1);

}  // namespace lamina::op_testing
