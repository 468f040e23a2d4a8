#include "import/onnx/tensor_reader.h"

#include <algorithm>
#include <charconv>
#include <cstring>

#include "base/tensor/dtype.h"
#include "base/tensor/shape.h"
#include "platform/io/files.h"
#include "platform/io/guarded_mapping.h"

namespace lamina::onnx {
namespace {

// With every link followed, or "" if there is no such file.
std::string RealPath(const std::string& path) { return platform::RealPath(path).value_or(""); }

std::string ParentFolder(const std::string& path) {
  const size_t slash = path.rfind('/');
  return slash == std::string::npos ? "./" : path.substr(0, slash + 1);
}

bool IsInside(const std::string& real_path, const std::string& folder) {
  const std::string real_folder = RealPath(folder);
  return !real_folder.empty() && (real_folder == "/" || real_path.starts_with(real_folder + "/"));
}

int64_t ParseByteCount(std::string_view text, int64_t fallback) {
  if (text.empty()) return fallback;
  int64_t count = 0;
  const auto result = std::from_chars(text.data(), text.data() + text.size(), count);
  if (result.ec != std::errc() || result.ptr != text.data() + text.size() || count < 0) {
    ThrowInvalid("'{}' is not a valid offset or length for external data", text);
  }
  return count;
}

// A file's pages are given up once they are no longer needed, so that compiling does not hold a
// weight both as it came and as it is now. Small ones are not worth a system call.
constexpr size_t kLeastEvictedBytes = 64 << 10;

std::shared_ptr<const void> EvictingOwner(const SharedBytes& raw) {
  if (raw.bytes.size() < kLeastEvictedBytes) return raw.owner;
  return {raw.bytes.data(), [raw](const void*) { platform::EvictIfMapped(raw.bytes); }};
}

Tensor CopyAndEvict(DType dtype, const Shape& shape, std::span<const std::byte> bytes) {
  constexpr size_t kPieceBytes = 4 << 20;
  Tensor tensor = Tensor::Uninitialized(dtype, shape);
  for (size_t offset = 0; offset < bytes.size(); offset += kPieceBytes) {
    const auto piece = bytes.subspan(offset, std::min(kPieceBytes, bytes.size() - offset));
    std::memcpy(static_cast<std::byte*>(tensor.data()) + offset, piece.data(), piece.size());
    if (piece.size() >= kLeastEvictedBytes) platform::EvictIfMapped(piece);
  }
  return tensor;
}

Tensor FromRawBytes(DType dtype, const Shape& shape, const SharedBytes& raw) {
  if (std::ssize(raw.bytes) != ByteSize(dtype, shape)) {
    ThrowInvalid("it has {} bytes, but a {} {} tensor needs {}", raw.bytes.size(), shape.ToString(),
                 DTypeName(dtype), ByteSize(dtype, shape));
  }
  const bool aligned = reinterpret_cast<uintptr_t>(raw.bytes.data()) % ElementSize(dtype) == 0;
  if (aligned && dtype != DType::kBool) {
    return Tensor::Borrow(dtype, shape, raw.bytes.data(), EvictingOwner(raw));
  }
  Tensor tensor = CopyAndEvict(dtype, shape, raw.bytes);
  if (dtype == DType::kBool) {
    for (uint8_t& value : tensor.values<uint8_t>()) value = value != 0 ? 1 : 0;
  }
  return tensor;
}

template <typename Stored>
void CheckValueCount(const Shape& shape, const std::vector<Stored>& values) {
  if (std::ssize(values) != shape.element_count()) {
    ThrowInvalid("it has {} values, but its shape {} needs {}", values.size(), shape.ToString(),
                 shape.element_count());
  }
}

Tensor FromTypedFields(DType dtype, const Shape& shape, const TensorProto& proto) {
  if (dtype == DType::kFloat32) {
    CheckValueCount(shape, proto.float_data);
    return Tensor::Copy(dtype, shape, proto.float_data.data());
  }
  if (dtype == DType::kFloat64) {
    CheckValueCount(shape, proto.double_data);
    return Tensor::Copy(dtype, shape, proto.double_data.data());
  }
  const std::vector<int64_t>& values = proto.integer_data;
  CheckValueCount(shape, values);
  Tensor tensor = Tensor::Uninitialized(dtype, shape);
  const DType bits = IsFloat(dtype) ? DType::kUint16 : dtype;
  if (dtype == DType::kBool) {
    std::transform(values.begin(), values.end(), tensor.values<bool>().begin(),
                   [](int64_t value) { return value != 0; });
    return tensor;
  }
  DispatchInteger(bits, [&]<typename T>(T) {
    std::transform(values.begin(), values.end(), tensor.values<T>().begin(),
                   [](int64_t value) { return static_cast<T>(value); });
  });
  return tensor;
}

}  // namespace

std::optional<std::pair<NibbleType, Tensor>> TensorReader::ReadNibbles(const TensorProto& proto) {
  if (proto.data_type != static_cast<int>(kInt4) && proto.data_type != static_cast<int>(kUint4)) {
    return std::nullopt;
  }
  const NibbleType type{static_cast<DType>(proto.data_type), Shape(proto.dims)};
  if (!type.shape.is_static()) ThrowInvalid("it has a negative dimension");
  // Every way of storing them has two in a byte, or in a number.
  TensorProto bytes = proto;
  bytes.data_type = static_cast<int>(DType::kUint8);
  bytes.dims = {ByteSize(type.dtype, type.shape)};
  return std::pair(type, Read(bytes));
}

Tensor TensorReader::Read(const TensorProto& proto) {
  const DType dtype = DTypeFromOnnx(proto.data_type);
  const Shape shape(proto.dims);
  if (!shape.is_static()) ThrowInvalid("it has a negative dimension");
  if (dtype == DType::kString) {
    CheckValueCount(shape, proto.string_data);
    return Tensor::FromStrings(
        shape, std::vector<std::string>(proto.string_data.begin(), proto.string_data.end()));
  }
  if (proto.is_external) {
    return FromRawBytes(dtype, shape, ExternalBytes(proto, ByteSize(dtype, shape)));
  }
  if (proto.raw_data && !proto.raw_data->empty()) {
    return FromRawBytes(dtype, shape, {std::as_bytes(std::span(*proto.raw_data)), file_.owner});
  }
  return FromTypedFields(dtype, shape, proto);
}

SharedBytes TensorReader::ExternalBytes(const TensorProto& proto, int64_t size) {
  if (!external_files_.contains(proto.location)) {
    external_files_.emplace(proto.location, open_(ResolveLocation(proto.location)));
  }
  const SharedBytes& file = external_files_.at(proto.location);
  const int64_t offset = ParseByteCount(proto.offset, 0);
  const int64_t length = ParseByteCount(proto.length, size);
  if (CheckedAdd(offset, length) > std::ssize(file.bytes)) {
    const bool is_pointer = file.text().starts_with("version https://git-lfs");
    ThrowInvalid("its external data file '{}' is {}: it has {} bytes, and {} are needed",
                 proto.location, is_pointer ? "a Git LFS pointer" : "truncated", file.bytes.size(),
                 offset + length);
  }
  return {file.bytes.subspan(offset, length), file.owner};
}

std::string TensorReader::ResolveLocation(std::string_view location) const {
  if (path_.empty()) {
    ThrowInvalid("its data is in the external file '{}', so the model must be given by its path",
                 location);
  }
  const bool climbs = fmt::format("/{}/", location).find("/../") != std::string::npos;
  if (location.empty() || location.starts_with('/') || climbs ||
      location.find('\0') != std::string_view::npos) {
    ThrowInvalid("its external data path '{}' is refused: it must stay inside the model's folder",
                 location);
  }
  const std::string folder = ParentFolder(path_);
  std::string real_path = RealPath(folder + std::string(location));
  if (!platform::StatusOf(real_path).value.is_regular) {
    ThrowInvalid("its external data file {}{} is missing", folder, location);
  }
  // In the Hugging Face cache the model is itself a link, into the folder that holds its data.
  if (!IsInside(real_path, folder) && !IsInside(real_path, ParentFolder(RealPath(path_)))) {
    ThrowInvalid("its external data path '{}' is refused: it links outside the model's folder",
                 location);
  }
  return real_path;
}

}  // namespace lamina::onnx
