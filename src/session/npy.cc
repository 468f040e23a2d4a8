#include "session/npy.h"

#include <algorithm>
#include <bit>
#include <charconv>

#include "base/error.h"
#include "base/tensor/convert.h"
#include "base/tensor/dtype.h"
#include "base/tensor/shape.h"
#include "base/watched_file.h"
#include "lamina/runtime.h"
#include "session/npy_strings.h"
#include "session/tensor_conversion.h"

namespace lamina {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kNpyMagic = "\x93NUMPY";

// NumPy's code for the type without its byte order, such as "f4".
std::string NpyTypeCode(DType dtype) {
  const char kind = dtype == DType::kBool ? 'b' : DTypeName(dtype).front();
  return fmt::format("{}{}", kind, ElementSize(dtype));
}

// The header is a Python literal: {'descr': '<f4', 'fortran_order': False, 'shape': (1, 3), }
class NpyHeaderParser {
 public:
  explicit NpyHeaderParser(std::string_view text) : rest_(text) {}

  NpyHeader Parse() {
    Expect("{");
    while (!Accept("}")) {
      const std::string_view key = QuotedText();
      Expect(":");
      if (key == "descr") {
        ParseType();
      } else if (key == "shape") {
        ParseShape();
      } else if (key == "fortran_order") {
        header_.fortran_order = Accept("True");
        if (!header_.fortran_order) Expect("False");
      } else {
        Fail();
      }
      Accept(",");
    }
    if (header_.dtype == DType::kUndefined || !header_.shape.has_rank()) Fail();
    return header_;
  }

 private:
  [[noreturn]] static void Fail() { ThrowInvalid("its .npy header is damaged"); }

  void SkipSpace() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }

  bool Accept(std::string_view token) {
    SkipSpace();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void Expect(std::string_view token) {
    if (!Accept(token)) Fail();
  }

  std::string_view QuotedText() {
    const char quote = Accept("\"") ? '"' : '\'';
    if (quote == '\'') Expect("'");
    const size_t end = rest_.find(quote);
    if (end == std::string_view::npos) Fail();
    const std::string_view text = rest_.substr(0, end);
    rest_.remove_prefix(end + 1);
    return text;
  }

  void ParseType() {
    if (Accept("[")) ThrowInvalid("it holds records with named fields, not an array of numbers");
    const std::string_view description = QuotedText();
    header_.big_endian = description.starts_with('>');
    const std::string_view code = description.substr(description.find_first_of("<>|=") == 0);
    for (const DType dtype : kAllDTypes) {
      if (dtype == DType::kString || dtype == DType::kBFloat16 || code != NpyTypeCode(dtype))
        continue;
      header_.dtype = dtype;
      return;
    }
    if (const std::optional<NpyStrings> strings = NpyStrings::FromTypeCode(code)) {
      header_.dtype = DType::kString;
      header_.strings = *strings;
      return;
    }
    if (code.starts_with('O')) {
      ThrowInvalid("it holds pickled Python objects; save numbers, or strings with astype(str)");
    }
    ThrowInvalid(
        "its elements have the type '{}', which is not a float, an integer, a bool or a string",
        description.substr(0, 20));
  }

  void ParseShape() {
    header_.shape = Shape();
    Expect("(");
    while (!Accept(")")) {
      int64_t dim = -1;
      const auto parsed = std::from_chars(rest_.data(), rest_.data() + rest_.size(), dim);
      if (parsed.ec != std::errc() || dim < 0) Fail();
      rest_.remove_prefix(parsed.ptr - rest_.data());
      header_.shape.push_back(dim);
      Accept("L");  // Python 2 wrote long integers so.
      Accept(",");
    }
  }

  std::string_view rest_;
  NpyHeader header_;
};

// Removes everything before the elements from `contents`, and returns the header's text.
std::string_view TakeNpyHeaderText(std::string_view& contents) {
  const auto take = [&](size_t size) {
    if (size > contents.size()) ThrowInvalid("it is cut short inside its .npy header");
    const std::string_view taken = contents.substr(0, size);
    contents.remove_prefix(size);
    return taken;
  };
  take(kNpyMagic.size());
  const int version = static_cast<uint8_t>(take(2).front());
  if (version < 1 || version > 3) ThrowUnsupported(".npy format {} is not supported", version);
  size_t length = 0;
  int shift = 0;
  for (const char byte : take(version == 1 ? 2 : 4)) {
    length |= size_t{static_cast<uint8_t>(byte)} << shift;
    shift += 8;
  }
  return take(length);
}

Tensor AsStoredInNpy(const NpyHeader& header, const Shape& stored_shape, const SharedBytes& file) {
  const char* data = file.text().data();
  if (header.dtype == DType::kString) {
    return header.strings.Decode(stored_shape, data, header.big_endian);
  }
  const int64_t element_size = ElementSize(header.dtype);
  if (!header.big_endian && reinterpret_cast<uintptr_t>(data) % element_size == 0 && file.owner) {
    return Tensor::Borrow(header.dtype, stored_shape, data, file.owner);
  }
  Tensor tensor = Tensor::Copy(header.dtype, stored_shape, data);
  if (header.big_endian) {
    char* element = static_cast<char*>(tensor.data());
    for (char* end = element + tensor.size_bytes(); element != end; element += element_size) {
      std::reverse(element, element + element_size);
    }
  }
  return tensor;
}

// Strings that come in slices must be given their length before all have been seen.
constexpr NpyStrings kLongestStrings = {.length = StringElement::kMaxBytes};

std::string NpyPreamble(DType dtype, const Shape& shape,
                        const NpyStrings& strings = kLongestStrings) {
  if (dtype == DType::kBFloat16) dtype = DType::kFloat32;  // NumPy has no bfloat16.
  const std::string code = dtype == DType::kString ? strings.type_code() : NpyTypeCode(dtype);
  std::string dims;
  for (const int64_t dim : shape) dims += fmt::format("{},", dim);
  std::string header = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}), }}",
                                   ElementSize(dtype) == 1 ? '|' : '<', code, dims);
  const int64_t fixed_bytes = std::ssize(kNpyMagic) + 4;
  header.resize(RoundUp(fixed_bytes + std::ssize(header) + 1, kAlignment) - fixed_bytes, ' ');
  header.back() = '\n';
  return std::string(kNpyMagic) + '\1' + '\0' + static_cast<char>(header.size() & 0xff) +
         static_cast<char>(header.size() >> 8) + header;
}

void WriteNpyElements(AtomicFile& file, const Tensor& tensor) {
  if (tensor.dtype() == DType::kBFloat16)
    return WriteNpyElements(file, Converted(tensor, DType::kFloat32));
  if (tensor.dtype() == DType::kString)
    return file.Write(NpyStrings(kLongestStrings).Encode(tensor));
  file.Write(
      {static_cast<const std::byte*>(tensor.data()), static_cast<size_t>(tensor.size_bytes())});
}

}  // namespace

bool LooksLikeNpy(std::string_view contents) { return contents.starts_with(kNpyMagic); }

int64_t NpyHeader::element_bytes() const {
  return dtype == DType::kString ? CheckedMul(shape.element_count(), strings.item_bytes())
                                 : ByteSize(dtype, shape);
}

void NpyHeader::RequireElements(int64_t present_bytes) const {
  if (element_bytes() <= present_bytes) return;
  ThrowInvalid("it is cut short: {} needs {} bytes, but it has {}", TypeAndShape(dtype, shape),
               element_bytes(), present_bytes);
}

NpyHeader TakeNpyHeader(std::string_view& contents) {
  if (contents.starts_with("PK\3\4")) {
    ThrowInvalid("it is a zip archive, such as .npz or .pt; save one array with numpy.save");
  }
  if (!LooksLikeNpy(contents)) ThrowInvalid("it is not a .npy file");
  return NpyHeaderParser(TakeNpyHeaderText(contents)).Parse();
}

Tensor NpyElements(const NpyHeader& header, const SharedBytes& elements) {
  header.RequireElements(std::ssize(elements.bytes));
  if (!header.fortran_order) return WithValidBools(AsStoredInNpy(header, header.shape, elements));
  Shape reversal;
  for (int axis = header.shape.rank() - 1; axis >= 0; --axis) reversal.push_back(axis);
  const Tensor stored = AsStoredInNpy(header, Permuted(header.shape, reversal.dims()), elements);
  return WithValidBools(Transposed(stored, reversal.dims()));
}

Tensor ParseNpy(const SharedBytes& file) {
  std::string_view contents = file.text();
  const NpyHeader header = TakeNpyHeader(contents);
  return NpyElements(header, {file.bytes.last(contents.size()), file.owner});
}

Tensor ReadNpy(const std::string& path) {
  const WatchedFile file(path);
  try {
    Tensor copy;  // The caller may write to it, and the mapping is read-only.
    WhileUnchanged([&] { file.RequireUnchanged(); },
                   [&] {
                     const Tensor mapped = ParseNpy(file.contents());
                     copy = DenseCopy(ViewOf(mapped));
                   });
    return copy;
  } catch (const Error& error) {
    RethrowWithContext(error, path);
  }
}

void WriteNpy(const std::string& path, const Tensor& tensor) {
  if (!tensor.defined()) ThrowInvalid("cannot write {}: the tensor is undefined", path);
  AtomicFile file(path);
  WriteNpy(file, tensor);
  file.Commit();
}

void WriteNpy(AtomicFile& file, const Tensor& tensor) {
  if (tensor.dtype() == DType::kString) {
    NpyStrings strings;
    const std::string elements = strings.Encode(tensor);
    return file.Write(NpyPreamble(tensor.dtype(), tensor.shape(), strings) + elements);
  }
  file.Write(NpyPreamble(tensor.dtype(), tensor.shape()));
  WriteNpyElements(file, tensor);
}

void WriteStackedNpy(AtomicFile& file, DType dtype, const Shape& shape,
                     FunctionRef<Tensor(int64_t index)> slice) {
  file.Write(NpyPreamble(dtype, shape));
  for (int64_t index = 0; index < shape[0]; ++index) WriteNpyElements(file, slice(index));
}

}  // namespace lamina
