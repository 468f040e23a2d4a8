#pragma once

#include <array>
#include <iterator>
#include <span>
#include <utility>

namespace lamina {

// The operators or variants that one file defines. A linker takes an object whole or not at all, so
// a family points to separate ones, of which a cut-down runtime can take a few.
template <typename Entry>
using Family = std::span<const Entry* const>;

template <const auto& kTable, size_t kIndex>
constexpr auto kSeparateEntry = kTable[kIndex];

template <const auto& kTable, size_t... kIndex>
constexpr auto SeparateEntries(std::index_sequence<kIndex...> /*indices*/) {
  return std::array{&kSeparateEntry<kTable, kIndex>...};
}

// The family of a constexpr table's entries.
template <const auto& kTable>
constexpr auto kFamilyOf = SeparateEntries<kTable>(std::make_index_sequence<std::size(kTable)>());

template <const auto& kTable, size_t... kIndex>
constexpr auto EntriesInPlace(std::index_sequence<kIndex...> /*indices*/) {
  return std::array{&kTable[kIndex]...};
}

// The same for a table that is filled in at run time, which is linked whole.
template <const auto& kTable>
constexpr auto kWholeFamilyOf =
    EntriesInPlace<kTable>(std::make_index_sequence<std::size(kTable)>());

}  // namespace lamina
