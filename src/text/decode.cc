#include "text/decode.h"

#include <utf8cpp/utf8.h>

#include "base/error.h"

namespace lamina {
namespace {

std::string Utf16ToUtf8(std::string_view bytes, bool big_endian) {
  std::u16string units(bytes.size() / 2, 0);
  for (size_t i = 0; i < units.size(); ++i) {
    const auto first = static_cast<uint8_t>(bytes[2 * i]);
    const auto second = static_cast<uint8_t>(bytes[2 * i + 1]);
    units[i] = big_endian ? first << 8 | second : second << 8 | first;
  }
  try {
    return utf8::utf16to8(units);
  } catch (const utf8::exception&) {
    ThrowInvalid("it is UTF-16 with half of a surrogate pair; save it again as UTF-8");
  }
}

}  // namespace

std::string DecodeText(std::string_view bytes) {
  // Without a mark, the zero half of an ASCII first character gives the byte order.
  const bool big_endian = bytes.starts_with("\xFE\xFF") || bytes.starts_with('\0');
  const bool little_endian = bytes.starts_with("\xFF\xFE") || (bytes.size() > 1 && bytes[1] == 0);
  std::string text =
      big_endian || little_endian ? Utf16ToUtf8(bytes, big_endian) : std::string(bytes);
  size_t marks = 0;  // Converting a file that has a mark can add a second.
  while (utf8::starts_with_bom(std::string_view(text).substr(marks))) marks += 3;
  return text.erase(0, marks);
}

}  // namespace lamina
