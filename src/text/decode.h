#pragma once

#include <string>
#include <string_view>

namespace lamina {

// A text file's bytes as valid UTF-8, without a byte-order mark. The file may also be in UTF-16,
// which PowerShell and spreadsheets write; throws if that is broken. Every reader of text calls it.
std::string DecodeText(std::string_view bytes);

// Replaces each byte that is not part of valid UTF-8 with U+FFFD.
std::string ValidUtf8(std::string_view text);

}  // namespace lamina
