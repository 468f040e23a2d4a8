#pragma once

// A tensor may refer to a mapped file, which someone may overwrite or cut short meanwhile.

#include "base/watched_file.h"
#include "lamina/tensor.h"

namespace lamina {

// For as long as the file is held, FileBehind finds it.
std::shared_ptr<const WatchedFile> OpenTensorFile(const std::string& path);

// The mapped file that holds the tensor's elements, or null.
std::shared_ptr<const WatchedFile> FileBehind(const Tensor& tensor);

}  // namespace lamina
