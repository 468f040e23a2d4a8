#pragma once

#include "base/watched_file.h"
#include "lamina/tensor.h"

namespace lamina {

// A .npy file or an ONNX tensor. The tensor refers to the file where it can.
Tensor ParseTensorFile(const std::shared_ptr<const WatchedFile>& file, std::string_view path);

}  // namespace lamina
