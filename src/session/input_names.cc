#include "session/input_names.h"

#include <algorithm>
#include <string>

namespace lamina {

bool HasWord(std::string_view name, std::initializer_list<std::string_view> words) {
  const auto is_small = [](char letter) { return letter >= 'a' && letter <= 'z'; };
  const auto is_capital = [](char letter) { return letter >= 'A' && letter <= 'Z'; };
  std::string word;
  for (size_t i = 0; i < name.size(); ++i) {
    if (!is_small(name[i]) && !is_capital(name[i])) continue;
    word += static_cast<char>(name[i] | 0x20);
    const char next = i + 1 < name.size() ? name[i + 1] : ' ';
    if (is_small(next) || (is_capital(next) && is_capital(name[i]))) continue;
    if (std::find(words.begin(), words.end(), word) != words.end()) return true;
    word.clear();
  }
  return false;
}

bool NamesState(std::string_view name) {
  // A transformer's "hidden_states" are data.
  if (HasWord(name, {"hidden"})) return !HasWord(name, {"states"});
  return name == "h0" || name == "c0" ||
         HasWord(name, {"state", "states", "past", "cache", "cached", "hx", "cx"});
}

bool NamesLength(std::string_view name) {
  return !NamesState(name) && HasWord(name, {"len", "lens", "length", "lengths", "seqlens"});
}

}  // namespace lamina
