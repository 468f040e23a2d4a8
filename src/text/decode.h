#pragma once

#include <string>
#include <string_view>

namespace lamina {

// A text file's contents, without a byte-order mark. UTF-16, which PowerShell and spreadsheets
// write, becomes UTF-8, and throws if it is broken. Other bytes stay as they are.
std::string DecodeText(std::string_view bytes);

}  // namespace lamina
