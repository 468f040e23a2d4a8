#pragma once

#include "base/file.h"
#include "base/function_ref.h"
#include "lamina/tensor.h"
#include "session/npy_strings.h"

namespace lamina {

bool LooksLikeNpy(std::string_view contents);

struct NpyHeader {
  DType dtype = DType::kUndefined;
  NpyStrings strings;  // If that is the type.
  bool big_endian = false;
  bool fortran_order = false;
  Shape shape = Shape::UnknownRank();

  int64_t element_bytes() const;  // Of all of them, in the file.
  void RequireElements(int64_t present_bytes) const;
};

// Removes everything before the elements from `contents`.
NpyHeader TakeNpyHeader(std::string_view& contents);

// The tensor refers to the given bytes where it can, rather than copying them.
Tensor NpyElements(const NpyHeader& header, const SharedBytes& elements);
Tensor ParseNpy(const SharedBytes& file);

void WriteNpy(AtomicFile& file, const Tensor& tensor);
// A tensor of `shape`, which comes one slice of its first axis at a time.
void WriteStackedNpy(AtomicFile& file, DType dtype, const Shape& shape,
                     FunctionRef<Tensor(int64_t index)> slice);

}  // namespace lamina
