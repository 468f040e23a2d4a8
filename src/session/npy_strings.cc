#include "session/npy_strings.h"

#include <utf8cpp/utf8.h>

#include <algorithm>
#include <cstring>
#include <vector>

#include "base/error.h"
#include "base/options/parse.h"
#include "base/tensor/string_element.h"

namespace lamina {
namespace {

// NumPy stores Unicode as UTF-32.
std::u32string ToCodePoints(const std::string& text) {
  if (!utf8::is_valid(text)) ThrowInvalid("a string is not valid Unicode");
  return utf8::utf8to32(text);
}

std::string FromCodePoints(std::string_view bytes, bool big_endian) {
  std::u32string points(bytes.size() / 4, 0);
  std::memcpy(points.data(), bytes.data(), bytes.size());
  if (big_endian) {
    for (char32_t& point : points) point = __builtin_bswap32(point);
  }
  try {
    return utf8::utf32to8(points);
  } catch (const utf8::exception&) {
    ThrowInvalid("a string is not valid Unicode");
  }
}

}  // namespace

std::optional<NpyStrings> NpyStrings::FromTypeCode(std::string_view code) {
  if (!code.starts_with('U') && !code.starts_with('S')) return std::nullopt;
  const std::optional<int64_t> length = ParseInteger(code.substr(1));
  if (!length || *length < 1 || *length > INT32_MAX) return std::nullopt;
  return NpyStrings{code.starts_with('U'), *length};
}

std::string NpyStrings::Encode(const Tensor& tensor) {
  std::vector<std::string> items = tensor.strings();
  for (std::string& item : items) {
    const std::u32string points = ToCodePoints(item);
    item.assign(reinterpret_cast<const char*>(points.data()), 4 * points.size());
    length = std::max(length, std::ssize(item) / 4);
  }
  std::string bytes;
  for (const std::string& item : items) bytes.append(item).append(item_bytes() - item.size(), '\0');
  return bytes;
}

Tensor NpyStrings::Decode(const Shape& shape, const char* data, bool big_endian) const {
  Tensor tensor = Tensor::Uninitialized(DType::kString, shape);
  for (StringElement& element : tensor.values<StringElement>()) {
    const std::string_view item(data, item_bytes());
    const std::string text = is_unicode ? FromCodePoints(item, big_endian) : std::string(item);
    element = StringElement(text.substr(0, text.find_last_not_of('\0') + 1));
    data += item_bytes();
  }
  return tensor;
}

}  // namespace lamina
