#pragma once

// Errors and notes refer to an option by its name in option_table.h, and the front end spells it:
// as a flag, as Python's keyword or, by default, as C++ does.
//
// They may also refer to these, which are no rows of the table:
//   "input"         giving an input its data
//   "against"       the other side of a comparison
//   "key_file"      the agent's key
//   "profile_json"  writing a profile as JSON

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "lamina/tensor.h"

namespace lamina {

using NamedShapes = std::vector<std::pair<std::string, Shape>>;

struct OptionSpelling {
  // `value` is as it would be typed after a flag, and may be empty.
  std::string (*option)(std::string_view name, std::string_view value);
  std::string (*shapes)(const NamedShapes& shapes);
};

// For the front end that owns the process. Returns the spelling that was in use.
const OptionSpelling* UseOptionSpelling(const OptionSpelling* spelling);

std::string SpellOption(std::string_view name, std::string_view value = "");
std::string SpellShapes(const NamedShapes& shapes);

// The spelling of the commands.
extern const OptionSpelling kFlagSpelling;
std::string FlagOf(std::string_view name);

// A message from an agent, which writes flags, with the client's options spelled as they are here.
std::string RespellFlags(std::string_view message);

// `value` as a literal of a language whose lists are in `brackets`, such as "[]".
std::string OptionLiteral(std::string_view name, std::string_view value, std::string_view brackets);
// The value of "input", NAME=VALUE, as the arguments of a call. Empty without a value.
std::string InputArguments(std::string_view value);

}  // namespace lamina
