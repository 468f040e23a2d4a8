#include "session/npy_strings.h"

#include <iconv.h>

#include <algorithm>
#include <memory>
#include <vector>

#include "base/error.h"
#include "base/options/parse.h"
#include "base/tensor/string_element.h"

namespace lamina {
namespace {

// The C library has these encodings built in, so a static program needs no modules for them.
class Recoder {
 public:
  Recoder(const char* from, const char* to) : handle_(iconv_open(to, from), iconv_close) {
    if (reinterpret_cast<intptr_t>(handle_.get()) != -1) return;
    static_cast<void>(handle_.release());
    ThrowUnsupported("this system cannot convert {} to {}", from, to);
  }

  std::string Convert(std::string_view text) const {
    std::string result(4 * text.size(), '\0');
    char* in = const_cast<char*>(text.data());
    char* out = result.data();
    size_t in_left = text.size();
    size_t out_left = result.size();
    if (iconv(handle_.get(), &in, &in_left, &out, &out_left) == static_cast<size_t>(-1)) {
      ThrowInvalid("a string is not valid Unicode");
    }
    result.resize(result.size() - out_left);
    return result;
  }

 private:
  std::unique_ptr<void, int (*)(iconv_t)> handle_;
};

}  // namespace

std::optional<NpyStrings> NpyStrings::FromTypeCode(std::string_view code) {
  if (!code.starts_with('U') && !code.starts_with('S')) return std::nullopt;
  const std::optional<int64_t> length = ParseInteger(code.substr(1));
  if (!length || *length < 1 || *length > INT32_MAX) return std::nullopt;
  return NpyStrings{code.starts_with('U'), *length};
}

std::string NpyStrings::Encode(const Tensor& tensor) {
  const Recoder recoder("UTF-8", "UCS-4LE");
  std::vector<std::string> items = tensor.strings();
  for (std::string& item : items) {
    item = recoder.Convert(item);
    length = std::max(length, std::ssize(item) / 4);
  }
  std::string bytes;
  for (const std::string& item : items) bytes.append(item).append(item_bytes() - item.size(), '\0');
  return bytes;
}

Tensor NpyStrings::Decode(const Shape& shape, const char* data, bool big_endian) const {
  const Recoder recoder(big_endian ? "UCS-4" : "UCS-4LE", "UTF-8");
  Tensor tensor = Tensor::Uninitialized(DType::kString, shape);
  for (StringElement& element : tensor.values<StringElement>()) {
    const std::string_view item(data, item_bytes());
    const std::string text = is_unicode ? recoder.Convert(item) : std::string(item);
    element = StringElement(text.substr(0, text.find_last_not_of('\0') + 1));
    data += item_bytes();
  }
  return tensor;
}

}  // namespace lamina
