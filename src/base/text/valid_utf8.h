#pragma once

#include <string>
#include <string_view>

namespace lamina {

// Replaces each byte that is not part of valid UTF-8 with U+FFFD.
std::string ValidUtf8(std::string_view text);

}  // namespace lamina
