#include "program/bytecode/bytecode.h"

#include <array>

namespace lamina {

std::string_view OpcodeName(Opcode opcode) {
  static constexpr std::array<std::string_view, kOpcodeCount> kNames = {
      "return", "shape", "allocate",   "invoke",    "view",      "free",    "call",
      "branch", "jump",  "loop_begin", "loop_test", "loop_next", "loop_end"};
  const auto index = static_cast<size_t>(opcode);
  return index < kNames.size() ? kNames[index] : "unknown";
}

}  // namespace lamina
