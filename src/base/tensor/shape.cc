#include "base/tensor/shape.h"

#include <algorithm>

#include "base/tensor/dtype.h"

namespace lamina {

Shape::Shape(std::initializer_list<int64_t> dims) : Shape(std::span(dims.begin(), dims.size())) {}

Shape::Shape(std::span<const int64_t> dims) {
  for (const int64_t dim : dims) push_back(dim);
}

Shape Shape::UnknownRank() {
  Shape shape;
  shape.has_rank_ = false;
  return shape;
}

bool Shape::is_static() const { return has_rank_ && std::all_of(begin(), end(), IsKnown); }

int64_t Shape::element_count() const {
  if (!is_static()) ThrowInvalid("the shape {} is not fully known", ToString());
  // Zeros are left out of the check, so that the strides of an empty tensor cannot overflow either.
  int64_t count = 1;
  bool empty = false;
  for (const int64_t dim : *this) {
    empty = empty || dim == 0;
    count = CheckedMul(count, std::max<int64_t>(dim, 1));
  }
  return empty ? 0 : count;
}

void Shape::push_back(int64_t dim) {
  if (rank_ == kMaxRank) ThrowOverLimit("a tensor has more than {} dimensions", kMaxRank);
  dims_[rank_++] = dim;
}

bool Shape::operator==(const Shape& other) const {
  if (rank_ != other.rank_ || has_rank_ != other.has_rank_) return false;
  for (int axis = 0; axis < rank_; ++axis) {
    if (dims_[axis] != other.dims_[axis]) return false;
  }
  return true;
}

std::string Shape::ToString() const {
  if (!has_rank_) return "unknown";
  if (rank_ == 0) return "scalar";
  std::vector<std::string> parts;
  for (const int64_t dim : *this) parts.push_back(IsKnown(dim) ? std::to_string(dim) : "?");
  return Join(parts, "x");
}

bool ProvablyEqual(const Shape& a, const Shape& b) {
  return a.has_rank() && a == b && std::find(a.begin(), a.end(), kUnknownDim) == a.end();
}

bool MayBeEqual(const Shape& a, const Shape& b) {
  if (!a.has_rank() || !b.has_rank()) return true;
  return std::equal(a.begin(), a.end(), b.begin(), b.end(),
                    [](int64_t x, int64_t y) { return MayBeEqual(x, y); });
}

int64_t AddDims(int64_t a, int64_t b) {
  if (a == 0) return b;
  if (b == 0) return a;
  return IsKnown(a) && IsKnown(b) ? CheckedAdd(a, b) : kUnknownDim;
}

int64_t MulDims(int64_t a, int64_t b) {
  if (a == 1) return b;
  if (b == 1) return a;
  return IsKnown(a) && IsKnown(b) ? CheckedMul(a, b) : kUnknownDim;
}

int64_t DimProduct(const Shape& shape, int begin_axis, int end_axis) {
  int64_t product = 1;
  for (int axis = begin_axis; axis < end_axis; ++axis) product = MulDims(product, shape[axis]);
  return product;
}

Shape FilledShape(int rank, int64_t dim) {
  Shape shape;
  for (int axis = 0; axis < rank; ++axis) shape.push_back(dim);
  return shape;
}

Shape SubShape(const Shape& shape, int begin_axis, int end_axis) {
  Shape part;
  for (int axis = begin_axis; axis < end_axis; ++axis) part.push_back(shape[axis]);
  return part;
}

Shape Permuted(const Shape& shape, std::span<const int64_t> permutation) {
  Shape permuted;
  for (const int64_t axis : permutation) permuted.push_back(shape[static_cast<int>(axis)]);
  return permuted;
}

Shape DenseStrides(const Shape& shape) {
  Shape strides = FilledShape(shape.rank(), 1);
  for (int axis = shape.rank() - 2; axis >= 0; --axis) {
    strides[axis] = CheckedMul(strides[axis + 1], shape[axis + 1]);
  }
  return strides;
}

Shape Broadcast(const Shape& a, const Shape& b) {
  if (!a.has_rank() || !b.has_rank()) return Shape::UnknownRank();
  const int rank = std::max(a.rank(), b.rank());
  Shape result;
  for (int from_end = rank; from_end > 0; --from_end) {
    const int64_t x = from_end <= a.rank() ? a[a.rank() - from_end] : 1;
    const int64_t y = from_end <= b.rank() ? b[b.rank() - from_end] : 1;
    if (x == y || y == 1) {
      result.push_back(x);
    } else if (x == 1) {
      result.push_back(y);
    } else if (IsKnown(x) && IsKnown(y)) {
      ThrowInvalid("the shapes {} and {} cannot be broadcast together", a.ToString(), b.ToString());
    } else {
      result.push_back(std::max({x, y, kUnknownDim}));
    }
  }
  return result;
}

int NormalizeAxis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) ThrowInvalid("axis {} is outside a rank-{} tensor", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

int64_t ByteSize(DType dtype, const Shape& shape) {
  return TraitsOf(dtype).BytesFor(shape.element_count());
}

}  // namespace lamina
