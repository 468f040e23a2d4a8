#pragma once

#include "base/file.h"
#include "base/function_ref.h"
#include "lamina/tensor.h"

namespace lamina {

bool LooksLikeNpy(std::string_view contents);

// The tensor refers to `file` where it can, rather than copying it.
Tensor ParseNpy(const SharedBytes& file);

void WriteNpy(AtomicFile& file, const Tensor& tensor);
// A tensor of `shape`, which comes one slice of its first axis at a time.
void WriteStackedNpy(AtomicFile& file, DType dtype, const Shape& shape,
                     FunctionRef<Tensor(int64_t index)> slice);

}  // namespace lamina
