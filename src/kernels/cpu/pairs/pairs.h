#pragma once

#include <array>

#include "base/function_ref.h"
#include "kernels/cpu/matmul/gemm.h"
#include "kernels/cpu/pairs/rounding.h"
#include "kernels/variant.h"
#include "ops/forms/narrow.h"

// Products that round both factors to bfloat16 or float16. Two neighbours along the depth
// make a pair, which takes the place of one float. So layouts, staged blocks and tiles are those of
// float32 at half the depth. An odd run of numbers ends with a zero.
namespace lamina::cpu {

// Whether the weights of a float or narrow layer are constant, and would not grow in 16 bits.
bool HasRoundableWeights(const Operation& op);

inline constexpr int64_t kNoPartner = -1;

// Writes layout.floats() pairs. The numbers of (row, column) are at
// offsets_of_row(row) + column * column_pitch.
void PackPairs(DType dtype, const Codes& weights, const PackedLayout& layout,
               FunctionRef<std::array<int64_t, 2>(int64_t row)> offsets_of_row,
               int64_t column_pitch, std::byte* packed);

// For this many multiply-adds of pairs, and for rounding this many numbers.
double PairProductsNs(DType dtype, double products, Processor processor);
double RoundingNs(DType dtype, double numbers, Processor processor);

// Fills in what these variants have in common. The scales of narrow weights go into the packing.
constexpr Variant PairsVariant(Variant variant, std::string_view op, DType dtype) {
  variant.op = op;
  variant.packed_inputs = {fused::kNarrowCodes, fused::kNarrowScales};
  variant.compute_dtype = dtype;
  variant.shortcut = Shortcut::kApproximates;
  return variant;
}

}  // namespace lamina::cpu
