#pragma once

#include <string_view>
#include <vector>

#include "lamina/program.h"

namespace lamina {

// The input that NAME=VALUE names, or null. Names and paths may both hold '=', so the longest name
// that fits decides where the value starts.
inline const PortInfo* InputNamedBy(std::string_view text, const std::vector<PortInfo>& inputs) {
  const PortInfo* longest = nullptr;
  for (const PortInfo& input : inputs) {
    if (!text.starts_with(input.name + "=")) continue;
    if (longest == nullptr || input.name.size() > longest->name.size()) longest = &input;
  }
  return longest;
}

}  // namespace lamina
