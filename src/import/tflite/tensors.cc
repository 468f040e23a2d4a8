#include "import/tflite/tensors.h"

#include "base/tensor/dtype.h"
#include "base/tensor/shape.h"
#include "import/tflite/sparse.h"

namespace lamina::tflite {
namespace {

struct StoredType {
  std::string_view name;
  DType dtype = DType::kUndefined;
  int bits = 0;  // Of an element in the file, where they are not those of `dtype`.
};

constexpr int kComplexBits = 64;

// By TFLite's code.
constexpr StoredType kStoredTypes[] = {
    {"float32", DType::kFloat32},
    {"float16", DType::kFloat16},
    {"int32", DType::kInt32},
    {"uint8", DType::kUint8},
    {"int64", DType::kInt64},
    {"string", DType::kString},
    {"bool", DType::kBool},
    {"int16", DType::kInt16},
    {"complex64", DType::kFloat32, kComplexBits},
    {"int8", DType::kInt8},
    {"float64", DType::kFloat64},
    {"complex128"},
    {"uint64", DType::kUint64},
    {"resource"},
    {"variant"},
    {"uint32", DType::kUint32},
    {"uint16", DType::kUint16},
    {"int4", DType::kInt8, 4},
    {"bfloat16", DType::kBFloat16},
    {"int2", DType::kInt8, 2},
    {"uint4", DType::kUint8, 4},
    {"float8e4m3fn"},
    {"float8e5m2"},
};

const StoredType& StoredTypeOf(const schema::Tensor& tensor) {
  if (tensor.type() >= std::size(kStoredTypes)) {
    ThrowUnsupported("with a tensor of type {}", tensor.type());
  }
  return kStoredTypes[tensor.type()];
}

[[noreturn]] void ThrowTooFewBytes(std::span<const std::byte> bytes, const Shape& shape) {
  ThrowInvalid("it has {} bytes, too few for the shape {}", bytes.size(), shape.ToString());
}

// A count, an offset for each string and for the end, and the characters.
Tensor UnpackStrings(std::span<const std::byte> bytes, const Shape& shape) {
  const auto number = [&](int64_t index) -> size_t {
    uint32_t value = 0;
    if (4 * (index + 1) > std::ssize(bytes)) ThrowTooFewBytes(bytes, shape);
    std::memcpy(&value, bytes.data() + 4 * index, 4);
    return value;
  };
  std::vector<std::string> strings;
  for (int64_t index = 1; index <= shape.element_count(); ++index) {
    const size_t begin = number(index);
    const size_t end = number(index + 1);
    if (begin > end || end > bytes.size()) ThrowInvalid("a string lies outside its buffer");
    strings.emplace_back(reinterpret_cast<const char*>(bytes.data()) + begin, end - begin);
  }
  return Tensor::FromStrings(shape, strings);
}

// The first element is in the lowest bits of its byte.
Tensor UnpackNarrowIntegers(std::span<const std::byte> bytes, const StoredType& type,
                            const Shape& shape) {
  Tensor tensor = Tensor::Uninitialized(type.dtype, shape);
  const int sign = type.dtype == DType::kInt8 ? 1 << (type.bits - 1) : 0;
  int64_t position = 0;
  for (uint8_t& element : tensor.values<uint8_t>()) {
    const int code = std::to_integer<int>(bytes[position / 8] >> position % 8) % (1 << type.bits);
    element = static_cast<uint8_t>((code ^ sign) - sign);
    position += type.bits;
  }
  return tensor;
}

Tensor DenseElements(ModelFile& file, std::span<const std::byte> bytes, const StoredType& type,
                     Shape shape) {
  if (type.bits == kComplexBits) shape.push_back(2);
  const int64_t size = ByteSize(type.dtype, shape);
  const bool is_narrow = type.bits > 0 && type.bits < kComplexBits;
  const int64_t needed =
      is_narrow ? CeilDiv(CheckedMul(shape.element_count(), type.bits), 8) : size;
  if (type.dtype != DType::kString && std::ssize(bytes) < needed) ThrowTooFewBytes(bytes, shape);
  const bool is_aligned =
      reinterpret_cast<uintptr_t>(bytes.data()) % ElementAlignment(type.dtype) == 0;
  if (is_aligned && !is_narrow && type.dtype != DType::kString && type.dtype != DType::kBool) {
    return Tensor::Borrow(type.dtype, shape, bytes.data(), file.file().owner);
  }
  file.CountUnfolded(size);
  if (type.dtype == DType::kString) return UnpackStrings(bytes, shape);
  if (is_narrow) return UnpackNarrowIntegers(bytes, type, shape);
  Tensor copy = Tensor::Copy(type.dtype, shape, bytes.data());
  if (type.dtype == DType::kBool) {
    for (uint8_t& byte : copy.values<uint8_t>()) byte = byte != 0 ? 1 : 0;
  }
  return copy;
}

template <typename Number>
std::vector<Number> NumbersInTensor(ModelFile& file, const schema::Subgraph& graph, int index) {
  const Tensor tensor = ConstantOf(file, At(graph.tensors(), index, "tensor"));
  if (!IsFloat(tensor.dtype()) && !IsInteger(tensor.dtype())) {
    ThrowInvalid("the scales or zero points of its blocks are not constant numbers");
  }
  file.CountUnfolded(CheckedMul(tensor.shape().element_count(), sizeof(Number)));
  std::vector<Number> numbers(tensor.shape().element_count());
  for (int64_t at = 0; at < std::ssize(numbers); ++at) {
    StoreFromDouble(DTypeOf<Number>(), numbers.data(), at,
                    LoadAsDouble(tensor.dtype(), tensor.data(), at));
  }
  return numbers;
}

}  // namespace

DType TypeOf(const schema::Tensor& tensor) {
  const StoredType& type = StoredTypeOf(tensor);
  if (type.dtype == DType::kUndefined) ThrowUnsupported("with a tensor of type {}", type.name);
  return type.dtype;
}

bool HasExactType(const schema::Tensor& tensor) { return StoredTypeOf(tensor).bits == 0; }

Shape DeclaredShapeOf(ModelFile& file, const schema::Tensor& tensor) {
  Shape shape;
  for (const int64_t dim : file.List<int64_t>(tensor.shape())) {
    if (dim < 0) ThrowInvalid("it has a dimension of {}", dim);
    shape.push_back(dim);
  }
  shape.element_count();  // Throws if it overflows.
  return shape;
}

Encoding EncodingOf(ModelFile& file, const schema::Subgraph& graph, const schema::Tensor& tensor) {
  Encoding encoding{.is_complex = StoredTypeOf(tensor).bits == kComplexBits};
  const schema::Quantization* given = tensor.quantization();
  if (given == nullptr || !IsInteger(TypeOf(tensor))) return encoding;
  if (const schema::Blocks* blocks = given->details_as_Blocks()) {
    if (blocks->block_size() <= 0) ThrowUnsupported("with blocks of more than one axis");
    encoding.scales = NumbersInTensor<float>(file, graph, blocks->scales());
    if (blocks->zero_points() >= 0) {
      encoding.zero_points = NumbersInTensor<int64_t>(file, graph, blocks->zero_points());
    }
    encoding.block_size = blocks->block_size();
    encoding.axis = SizeOf(tensor.shape()) - 1;
  } else if (given->details_type() != schema::QuantizationDetails::NONE) {
    ThrowUnsupported("with a custom or multi-axis quantisation");
  } else {
    encoding.scales = file.List<float>(given->scale());
    encoding.zero_points = file.List<int64_t>(given->zero_point());
    // An old converter gave a bias the axis of its weights.
    if (encoding.scales.size() > 1 && SizeOf(tensor.shape()) > 1) encoding.axis = given->axis();
  }
  if (encoding.scales.empty() || encoding.scales == std::vector{0.0F}) return {};
  if (encoding.zero_points.size() <= 1) {
    const int64_t shared = encoding.zero_points.empty() ? 0 : encoding.zero_points[0];
    encoding.zero_points.assign(encoding.scales.size(), shared);
  }
  if (encoding.zero_points.size() != encoding.scales.size()) {
    ThrowInvalid("it has {} scales, but {} zero points", encoding.scales.size(),
                 encoding.zero_points.size());
  }
  return encoding;
}

Tensor ConstantOf(ModelFile& file, const schema::Tensor& tensor) {
  const DType dtype = TypeOf(tensor);
  const std::span<const std::byte> bytes = file.BufferOf(tensor);
  const Shape shape = DeclaredShapeOf(file, tensor);
  if (shape.element_count() == 0 && HasExactType(tensor)) return Tensor::Zeros(dtype, shape);
  if (tensor.sparsity() == nullptr) {
    return bytes.empty() ? Tensor() : DenseElements(file, bytes, StoredTypeOf(tensor), shape);
  }
  if (!HasExactType(tensor) || dtype == DType::kString || dtype == DType::kBool) {
    ThrowUnsupported("with a sparse tensor of type {}", StoredTypeOf(tensor).name);
  }
  return Densify(file, *tensor.sparsity(), bytes, dtype, shape);
}

}  // namespace lamina::tflite
