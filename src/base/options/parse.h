#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

// Numbers as users write them in options. Each function takes the whole text or nothing, and none
// depends on the locale.
namespace lamina {

std::optional<int64_t> ParseInteger(std::string_view text);
std::optional<double> ParseReal(std::string_view text);
std::optional<double> ParseAmount(std::string_view text);  // Finite, and not negative.

// "1048576", "512KiB" or "1.5 MiB". kB, MB and GB are decimal; a bare K, M or G is binary.
std::optional<int64_t> ParseBytes(std::string_view text);

// "250us", "10 ms" or "1.5s", in microseconds. The unit is needed.
std::optional<double> ParseDuration(std::string_view text);

std::string_view Trimmed(std::string_view text, std::string_view padding = " ");

// Whether `word` is among those of `list`, which are separated by spaces.
bool ListsWord(std::string_view list, std::string_view word);

}  // namespace lamina
