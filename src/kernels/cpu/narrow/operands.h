#pragma once

#include "base/function_ref.h"
#include "kernels/cpu/matmul/gemm.h"
#include "ops/forms/narrow.h"
#include "ops/op.h"

// What the variants of the operators in ops/forms/narrow.h share.
namespace lamina::cpu {

// The zero points are the input after the scales.
Codes CodesOf(const Operation& op, int codes = fused::kNarrowCodes,
              int scales = fused::kNarrowScales);

// Of a product whose B is one matrix.
PackedLayout LayoutOfMatrix(const Operation& op);
int64_t RowsOfProduct(const Operation& op);

// Writes layout.floats() codes as panels. That of (row, column) is at
// offset_of_row(row) + column * column_pitch.
void PackCodes(const Codes& codes, const PackedLayout& layout,
               FunctionRef<int64_t(int64_t row)> offset_of_row, int64_t column_pitch,
               std::byte* packed);

// What widening this many weights into workspace adds to a product.
double WidenNs(double weights, Target target);

}  // namespace lamina::cpu
