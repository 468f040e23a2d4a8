#include "data/array/array_samples.h"

#include <algorithm>

#include "base/tensor/convert.h"
#include "base/tensor/dim_ranges.h"
#include "base/tensor/dtype.h"
#include "base/tensor/ports.h"
#include "session/tensor_conversion.h"

namespace lamina {
namespace {

Shape WithFirstAxis(int64_t size, const Shape& rest) {
  Shape shape{size};
  for (const int64_t dim : rest) shape.push_back(dim);
  return shape;
}

}  // namespace

ArraySamples::ArraySamples(StoredArray array, const PortInfo& input,
                           const ImageOptions& image_options)
    : array_(std::move(array)), input_(input) {
  const DType given = array_.dtype();
  const Shape& shape = array_.shape();
  if (shape.rank() > 0 && shape[0] == 0) ThrowInvalid("the array is empty");
  const bool has_pixels =
      shape.rank() == 3 || (shape.rank() == 4 && shape[3] >= 1 && shape[3] <= 4);
  if (given == DType::kUint8 && IsFloat(input.dtype) && has_pixels) {
    image_.emplace(input, image_options);
    const bool is_one_image = shape.rank() == 3 && (shape[2] == 3 || shape[2] == 4);
    rows_ = is_one_image ? 0 : 1;
    shape_ = is_one_image ? shape : Shape{shape[1], shape[2], shape.rank() == 4 ? shape[3] : 1};
    return;
  }
  const bool converts = given == input.dtype || (IsFloat(given) && IsFloat(input.dtype)) ||
                        (IsInteger(given) && IsInteger(input.dtype));
  if (!converts || !FindSamples()) {
    ThrowInvalid("the array is {}, which is not samples of input '{}' ({} {})",
                 TypeAndShape(given, shape), input.name, DTypeName(input.dtype),
                 DeclaredShape(input));
  }
}

bool ArraySamples::Takes(int64_t rows, const Shape& shape) {
  rows_ = rows;
  shape_ = shape;
  return MayBeEqual(input_.shape, shape) && IsInRanges(input_.ranges, shape);
}

bool ArraySamples::FindSamples() {
  const Shape& shape = array_.shape();
  if (shape.rank() > 0) {
    const Shape row = SubShape(shape, 1, shape.rank());
    const int64_t batch = input_.shape.rank() > 0 ? input_.shape[0] : 1;
    // The only axis of an input is its length, and no batch.
    const int64_t rows = IsKnown(batch) ? batch : shape.rank() == 1 ? shape[0] : 1;
    if (rows > 0 && rows <= shape[0] && Takes(rows, WithFirstAxis(rows, row))) return true;
    if (Takes(1, row)) return true;
  }
  return Takes(0, shape) || (shape.rank() < Shape::kMaxRank && Takes(0, WithFirstAxis(1, shape)));
}

Sample ArraySamples::Read(int64_t index) {
  const Tensor stored = rows_ == 0 ? array_.Whole() : array_.Rows(index * rows_, rows_);
  const Tensor sample = stored.Reshaped(shape_);
  return {{input_.name, image_ ? image_->FromPixels({sample}) : Converted(sample, input_.dtype)}};
}

}  // namespace lamina
