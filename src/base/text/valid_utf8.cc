#include "base/text/valid_utf8.h"

#include <utf8cpp/utf8.h>

namespace lamina {

// Not utf8::replace_invalid, which replaces several bytes at once: names in stored profiles were
// mended byte by byte, and must still match those in new ones.
std::string ValidUtf8(std::string_view text) {
  std::string valid;
  for (size_t bad = 0; (bad = utf8::find_invalid(text)) != std::string_view::npos;) {
    valid.append(text.substr(0, bad)).append("\uFFFD");
    text.remove_prefix(bad + 1);
  }
  return valid.append(text);
}

}  // namespace lamina
