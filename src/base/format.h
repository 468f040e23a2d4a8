#pragma once

// Only fmt's small core header is included, and the rest is compiled once, in format.cc.
#include <fmt/core.h>

#include <string>
#include <string_view>
#include <vector>

namespace lamina {

std::string Join(const std::vector<std::string>& parts, std::string_view separator);

// "512 B", "1.50 KiB", "3.83 MiB": three significant digits, in binary units.
std::string FormatBytes(int64_t bytes);

}  // namespace lamina
