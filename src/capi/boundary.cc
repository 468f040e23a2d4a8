#include "capi/boundary.h"

#include <algorithm>
#include <array>
#include <new>

#include "base/checked.h"
#include "lamina/version.h"

namespace lamina::capi {
namespace {

static_assert(LAMINA_MAX_RANK == Shape::kMaxRank && LAMINA_ALIGNMENT == kAlignment);

// Of fixed size, since running out of memory must be reported too.
thread_local std::array<char, 1024> last_error{};

lamina_status Fail(lamina_status status, std::string_view message) noexcept {
  size_t size = std::min(message.size(), last_error.size() - 1);
  const auto is_inside_character = [&] { return (message[size] & 0xC0) == 0x80; };
  while (size > 0 && size < message.size() && is_inside_character()) --size;
  *std::copy_n(message.begin(), size, last_error.begin()) = '\0';
  return status;
}

lamina_status StatusOf(ErrorKind kind) {
  if (kind == ErrorKind::kInvalid) return LAMINA_INVALID;
  if (kind == ErrorKind::kUnsupported) return LAMINA_UNSUPPORTED;
  return kind == ErrorKind::kOverLimit ? LAMINA_OVER_LIMIT : LAMINA_DEVICE_FAILED;
}

}  // namespace

lamina_status Guard(FunctionRef<void()> work) noexcept {
  try {
    work();
    return LAMINA_OK;
  } catch (const Error& error) {
    return Fail(StatusOf(error.kind()), error.what());
  } catch (const Cancelled&) {
    return Fail(LAMINA_CANCELLED, "the run was cancelled");
  } catch (const std::bad_alloc&) {
    return Fail(LAMINA_OVER_LIMIT, "out of memory");
  } catch (const std::exception& exception) {
    return Fail(LAMINA_DEVICE_FAILED, exception.what());
  } catch (...) {
    return Fail(LAMINA_INVALID, "an operator of the caller's threw an exception");
  }
}

void RequireArgument(const void* pointer, std::string_view name) {
  if (pointer == nullptr) ThrowInvalid("`{}` is NULL", name);
}

void RequireIndex(size_t index, size_t count, std::string_view what) {
  if (index >= count) ThrowInvalid("there is no {} {}: there are {}", what, index, count);
}

void CheckStructSize(size_t given, size_t first_release, std::string_view name) {
  constexpr size_t kLargestStruct = 4096;
  if (given < first_release || given > kLargestStruct) {
    ThrowInvalid("`{}` has a struct_size of {}: set it to the structure's sizeof", name, given);
  }
}

void CheckUnknownMembers(const void* structure, size_t given, size_t known, std::string_view name) {
  const auto* bytes = static_cast<const uint8_t*>(structure);
  if (std::any_of(bytes + known, bytes + given, [](uint8_t byte) { return byte != 0; })) {
    ThrowUnsupported("`{}` sets a member that Lamina {} does not have", name, Version());
  }
}

int32_t ExportShape(const Shape& shape, int64_t (&dims)[LAMINA_MAX_RANK]) {
  std::transform(shape.begin(), shape.end(), dims,
                 [](int64_t dim) { return IsKnown(dim) ? dim : -1; });
  return shape.has_rank() ? shape.rank() : -1;
}

Shape ImportShape(const int64_t* dims, int32_t rank) {
  if (rank == -1) return Shape::UnknownRank();
  if (rank < 0 || rank > LAMINA_MAX_RANK) {
    ThrowInvalid("the rank is {}; it must be from 0 to {}", rank, LAMINA_MAX_RANK);
  }
  if (rank > 0) RequireArgument(dims, "dims");
  Shape shape;
  for (const int64_t dim : std::span(dims, rank)) shape.push_back(dim < 0 ? kUnknownDim : dim);
  return shape;
}

lamina_tensor ExportTensor(const TensorView& view) {
  lamina_tensor tensor = {.dtype = static_cast<lamina_dtype>(view.dtype), .data = view.data};
  tensor.rank = ExportShape(view.shape, tensor.dims);
  if (view.shape.is_static()) tensor.size_bytes = view.size_bytes();
  return tensor;
}

}  // namespace lamina::capi

// It views a string literal.
const char* lamina_version() { return lamina::Version().data(); }

const char* lamina_last_error() { return lamina::capi::last_error.data(); }
