#pragma once

// What the names of inputs and dimensions say of their use. A graph seldom says it otherwise.

#include <initializer_list>
#include <string_view>

namespace lamina {

// Whether one of the name's words is among `words`, which are in lower case. Words end at signs,
// digits and a capital after a small letter: "pastKey.0" has "past" and "key".
bool HasWord(std::string_view name, std::initializer_list<std::string_view> words);

bool NamesState(std::string_view name);   // What one run leaves for the next.
bool NamesLength(std::string_view name);  // The lengths of the sequences in another input.

}  // namespace lamina
