#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace lamina {

// Turns this process into the Python interpreter that LAMINA_PYTHON names, or else into python3.
// `input` becomes its standard input. Returns only if there is no such interpreter, and says why.
std::string BecomePython(std::vector<std::string> arguments, std::optional<std::string_view> input);

}  // namespace lamina
