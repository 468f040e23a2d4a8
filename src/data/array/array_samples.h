#pragma once

#include "data/array/stored_array.h"
#include "data/image/image_input.h"
#include "data/sample_source.h"

namespace lamina {

// An array as the samples of one input. Its first axis counts them, or is the input's batch. Bytes
// for an input of floats are taken as images, with their channels last.
class ArraySamples final : public SampleSource {
 public:
  // Throws unless its type and shape suit the input.
  ArraySamples(StoredArray array, const PortInfo& input, const ImageOptions& image_options);

  int64_t size() const override { return rows_ == 0 ? 1 : array_.shape()[0] / rows_; }
  std::vector<std::string> names() const override { return {input_.name}; }
  Sample Read(int64_t index) override;

 private:
  bool Takes(int64_t rows, const Shape& shape);
  bool FindSamples();

  StoredArray array_;
  PortInfo input_;
  int64_t rows_ = 0;  // Of the first axis, in one sample. 0: the whole array is the only one.
  Shape shape_;       // Of one sample.
  std::optional<ImageInput> image_;
};

}  // namespace lamina
