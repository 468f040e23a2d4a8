#pragma once

#include "kernels/opencl/queue.h"

namespace lamina::opencl {

// Room for a tensor's texels on the host, in either storage type.
int64_t StagingBytes(const Shape& shape);

// Both go through `staging`, and wait for the copy. They do nothing for an empty tensor.
void Upload(const TensorView& host, void* staging, Image& image);
void Download(const Image& image, void* staging, const TensorView& host);

}  // namespace lamina::opencl
