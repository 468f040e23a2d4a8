#pragma once

#include "base/checked.h"
#include "lamina/tensor.h"

namespace lamina {

// A dimension that nothing is known about. Two of them are never assumed equal. Values below it
// are symbols: dimensions that are unknown, but equal wherever the same symbol stands.
inline constexpr int64_t kUnknownDim = -1;

constexpr bool IsKnown(int64_t dim) { return dim >= 0; }
constexpr bool IsSymbol(int64_t dim) { return dim < kUnknownDim; }
constexpr int64_t SymbolDim(int64_t symbol_index) { return -2 - symbol_index; }
constexpr int64_t SymbolIndex(int64_t dim) { return -2 - dim; }

constexpr bool ProvablyEqual(int64_t a, int64_t b) { return a == b && a != kUnknownDim; }
constexpr bool MayBeEqual(int64_t a, int64_t b) { return a == b || !IsKnown(a) || !IsKnown(b); }
bool ProvablyEqual(const Shape& a, const Shape& b);
bool MayBeEqual(const Shape& a, const Shape& b);

// Checked arithmetic in which an unknown operand gives an unknown result.
int64_t AddDims(int64_t a, int64_t b);
int64_t MulDims(int64_t a, int64_t b);
int64_t DimProduct(const Shape& shape, int begin_axis, int end_axis);

Shape FilledShape(int rank, int64_t dim);
Shape SubShape(const Shape& shape, int begin_axis, int end_axis);
// result[i] = shape[permutation[i]]
Shape Permuted(const Shape& shape, std::span<const int64_t> permutation);
// Row-major strides of a static shape, in elements.
Shape DenseStrides(const Shape& shape);

// NumPy's rule. Throws when the shapes cannot be broadcast.
Shape Broadcast(const Shape& a, const Shape& b);

// Maps an axis in [-rank, rank) to [0, rank), or throws.
int NormalizeAxis(int64_t axis, int rank);

int64_t ByteSize(DType dtype, const Shape& shape);

}  // namespace lamina
