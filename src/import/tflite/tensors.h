#pragma once

#include "import/tflite/encoding.h"
#include "import/tflite/model_file.h"

namespace lamina::tflite {

// The type that holds the tensor in Lamina. Narrower integers become bytes, and complex64
// becomes float32.
DType TypeOf(const schema::Tensor& tensor);
// Whether that is the tensor's own type, as it must be for an input or output.
bool HasExactType(const schema::Tensor& tensor);

// With the sizes that LiteRT starts from, also where a dimension is open.
Shape DeclaredShapeOf(ModelFile& file, const schema::Tensor& tensor);

Encoding EncodingOf(ModelFile& file, const schema::Subgraph& graph, const schema::Tensor& tensor);

// The tensor's elements, dense, or an undefined tensor if the file has none.
Tensor ConstantOf(ModelFile& file, const schema::Tensor& tensor);

}  // namespace lamina::tflite
