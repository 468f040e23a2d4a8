#pragma once

#include <map>
#include <string>
#include <vector>

namespace lamina {

// The ids of the nodes that Lamina cannot run, by cause: the operator, and any reason in brackets.
using UnsupportedLayers = std::map<std::string, std::vector<std::string>>;

// Throws one error that lists them all.
[[noreturn]] void RefuseUnsupported(const UnsupportedLayers& layers);

}  // namespace lamina
