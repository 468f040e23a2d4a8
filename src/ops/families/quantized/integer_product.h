#pragma once

#include "base/function_ref.h"
#include "ops/forms/matrix_product.h"
#include "ops/operands.h"

// What the definitions of quantised operators share.
namespace lamina {

inline constexpr TypeSet kByteTypes = {DType::kUint8, DType::kInt8};

// Inputs `scale_input` and the next are one float and, if present, one zero point of `dtype`.
void RequireOneQuantizer(const Operation& op, int scale_input, DType dtype);

// One side of an integer matrix product. Its zero points and scales hold one value, or one for
// each of A's rows or B's columns: as a vector, or with the operand's leading axes too.
struct ProductOperand {
  const TensorView* values = nullptr;
  const TensorView* zero_points = nullptr;  // Null: 0.
  const TensorView* scales = nullptr;       // Null: 1.
  bool transposed = false;
};

class IntegerProduct {
 public:
  IntegerProduct(const ProductOperand& a, const ProductOperand& b);  // Checks types and shapes.

  const MatrixProduct& sizes() const { return sizes_; }
  int64_t workspace_bytes() const { return Workspace::BytesFor<int64_t>(sizes_.columns); }

  // Reports each output's exact sum, and the product of the two scales that apply to it.
  void Run(Workspace workspace,
           FunctionRef<void(int64_t index, int64_t sum, double scale)> write) const;

 private:
  int64_t MultiplyRow(int64_t matrix, int64_t row, std::span<int64_t> sums) const;

  ProductOperand a_;
  ProductOperand b_;
  MatrixProduct sizes_;
};

// Null if it is omitted.
inline const TensorView* OptionalInput(const Operation& op, int input) {
  return op.has_input(input) ? &op.input(input) : nullptr;
}

}  // namespace lamina
