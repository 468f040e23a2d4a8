#pragma once

// What every function of the C API does with its arguments and its errors.

#include <string_view>

#include "base/error.h"
#include "base/function_ref.h"
#include "base/tensor/tensor_view.h"
#include "lamina/c_api.h"

namespace lamina::capi {

struct Cancelled {};  // Thrown to make a call end with LAMINA_CANCELLED.

// Does the work, and turns any exception into a status and this thread's message.
lamina_status Guard(FunctionRef<void()> work) noexcept;

void RequireArgument(const void* pointer, std::string_view name);
void RequireIndex(size_t index, size_t count, std::string_view what);

template <typename T>
T& Required(T* pointer, std::string_view name) {
  RequireArgument(pointer, name);
  return *pointer;
}

// Throws unless the caller's structure has all the members of the first release.
void CheckStructSize(size_t given, size_t first_release, std::string_view name);
// Throws if a caller that was built for a later release has set a member past `known` bytes.
void CheckUnknownMembers(const void* structure, size_t given, size_t known, std::string_view name);

// No structure has grown yet. One that does must keep accepting its first size.
template <typename Struct>
Struct ReadStruct(const Struct* given, std::string_view name) {
  CheckStructSize(Required(given, name).struct_size, sizeof(Struct), name);
  CheckUnknownMembers(given, given->struct_size, sizeof(Struct), name);
  return *given;
}

template <typename Struct>
void WriteStruct(Struct value, Struct* wanted, std::string_view name) {
  CheckStructSize(Required(wanted, name).struct_size, sizeof(Struct), name);
  value.struct_size = wanted->struct_size;
  *wanted = value;
}

// Whatever is not known becomes -1.
int32_t ExportShape(const Shape& shape, int64_t (&dims)[LAMINA_MAX_RANK]);
Shape ImportShape(const int64_t* dims, int32_t rank);
lamina_tensor ExportTensor(const TensorView& view);

}  // namespace lamina::capi
