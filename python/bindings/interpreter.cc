#include "interpreter.h"

#include <cstdint>
#include <memory>
#include <vector>

#include "lamina/error.h"

namespace lamina::python {
namespace {

using nb::dlpack::dtype_code;
using InputArray = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;

struct ArrayType {
  DType dtype;
  dtype_code code;

  nb::dlpack::dtype dlpack() const {
    return {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * ElementSize(dtype)), 1};
  }
};

constexpr ArrayType kArrayTypes[] = {
    {DType::kFloat32, dtype_code::Float}, {DType::kFloat64, dtype_code::Float},
    {DType::kFloat16, dtype_code::Float}, {DType::kBool, dtype_code::Bool},
    {DType::kInt8, dtype_code::Int},      {DType::kInt16, dtype_code::Int},
    {DType::kInt32, dtype_code::Int},     {DType::kInt64, dtype_code::Int},
    {DType::kUint8, dtype_code::UInt},    {DType::kUint16, dtype_code::UInt},
    {DType::kUint32, dtype_code::UInt},   {DType::kUint64, dtype_code::UInt},
};

unsigned long main_thread_id = 0;

const char* ExceptionName(const Error& error) {
  if (dynamic_cast<const BudgetError*>(&error) != nullptr) return "BudgetError";
  switch (error.kind()) {
    case ErrorKind::kUnsupported:
      return "UnsupportedError";
    case ErrorKind::kOverLimit:
      return "LimitError";
    case ErrorKind::kDevice:
      return "DeviceError";
    case ErrorKind::kInvalid:
      break;
  }
  return "InvalidError";
}

void TranslateError(const std::exception_ptr& thrown, void*) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    // Work that a signal handler stopped ends with the handler's own exception.
    if (PyErr_Occurred() != nullptr) return;
    const nb::object type = nb::module_::import_("lamina.errors").attr(ExceptionName(error));
    PyErr_SetObject(type.ptr(), DecodeText(error.what()).ptr());
  }
}

Tensor TensorOfStrings(nb::handle array) {
  Shape shape;
  for (const nb::handle dim : array.attr("shape")) shape.push_back(nb::cast<int64_t>(dim));
  std::vector<std::string> strings;
  for (const nb::handle item : array.attr("flat")) {
    const auto bytes = nb::cast<nb::bytes>(nb::isinstance<nb::str>(item) ? item.attr("encode")()
                                                                         : nb::borrow(item));
    strings.emplace_back(bytes.c_str(), bytes.size());
  }
  return Tensor::FromStrings(shape, strings);
}

// NumPy has bfloat16 only from the package ml_dtypes, whose arrays cross over as their bits.
Tensor Retyped(const Tensor& tensor, DType dtype) {
  return Tensor::Borrow(dtype, tensor.shape(), tensor.data(), std::make_shared<Tensor>(tensor));
}

Tensor TensorOfBFloat16(nb::handle array) {
  return Retyped(TensorOfArray(array.attr("view")("uint16")), DType::kBFloat16);
}

nb::object ArrayOfBFloat16(const Tensor& tensor) {
  const nb::object dtype = nb::module_::import_("lamina._arrays").attr("numpy_type")("bfloat16");
  return ArrayOfTensor(Retyped(tensor, DType::kUint16)).attr("view")(dtype);
}

nb::object ArrayOfStrings(const Tensor& tensor) {
  nb::list strings;
  for (const std::string& text : tensor.strings()) strings.append(DecodeText(text));
  nb::list dims;
  for (const int64_t dim : tensor.shape()) dims.append(dim);
  return nb::module_::import_("numpy").attr("array")(strings, "O").attr("reshape")(dims);
}

}  // namespace

void ConnectToInterpreter() {
  const nb::object thread = nb::module_::import_("threading").attr("main_thread")();
  main_thread_id = nb::cast<unsigned long>(thread.attr("ident"));
  nb::register_exception_translator(TranslateError);
}

bool SignalHandlerRaised() {
  // Handlers run on the main thread alone, so the others need not wait for the GIL.
  if (PyThread_get_thread_ident() != main_thread_id) return false;
  const nb::gil_scoped_acquire acquired;
  return PyErr_Occurred() != nullptr || PyErr_CheckSignals() != 0;
}

Tensor TensorOfArray(nb::handle value) {
  InputArray array;
  if (!nb::try_cast(value, array)) {
    const bool is_bfloat16 = value.attr("dtype").attr("name").equal(nb::str("bfloat16"));
    return is_bfloat16 ? TensorOfBFloat16(value) : TensorOfStrings(value);
  }
  const Shape shape(std::span(array.shape_ptr(), array.ndim()));
  for (const ArrayType& type : kArrayTypes) {
    if (array.dtype() != type.dlpack()) continue;
    if (array.size() == 0) return Tensor::Zeros(type.dtype, shape);
    return Tensor::Borrow(type.dtype, shape, array.data(), std::make_shared<InputArray>(array));
  }
  throw Error(ErrorKind::kUnsupported, "the array's element type is not supported");
}

nb::object ArrayOfTensor(const Tensor& tensor) {
  if (tensor.dtype() == DType::kString) return ArrayOfStrings(tensor);
  if (tensor.dtype() == DType::kBFloat16) return ArrayOfBFloat16(tensor);
  nb::dlpack::dtype dtype;
  for (const ArrayType& type : kArrayTypes) {
    if (type.dtype == tensor.dtype()) dtype = type.dlpack();
  }
  const std::vector<size_t> shape(tensor.shape().begin(), tensor.shape().end());
  auto* held = new Tensor(tensor);
  const nb::capsule owner(held, [](void* kept) noexcept { delete static_cast<Tensor*>(kept); });
  return nb::cast(
      nb::ndarray<nb::numpy>(held->data(), shape.size(), shape.data(), owner, nullptr, dtype));
}

std::string StringOfBytes(const nb::bytes& bytes) {
  std::string text(bytes.c_str(), bytes.size());
  if (text.find('\0') != std::string::npos) throw Error(ErrorKind::kInvalid, "a path holds a null");
  return text;
}

nb::str DecodeText(std::string_view text) {
  PyObject* decoded = PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "backslashreplace");
  if (decoded == nullptr) throw nb::python_error();
  return nb::steal<nb::str>(decoded);
}

}  // namespace lamina::python
