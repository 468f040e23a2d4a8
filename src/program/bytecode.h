#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace lamina {

// The values are stored in program files.
enum class Opcode : uint8_t { kReturn = 0 };
inline constexpr int kOpcodeCount = 1;

std::string_view OpcodeName(Opcode opcode);

// The VM's registers are the program's tensors.
struct Instruction {
  Opcode opcode = Opcode::kReturn;
  std::vector<int32_t> operands;
};

}  // namespace lamina
