#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace lamina {

// The values are stored in program files. Beside each are its operands; a target is a position in
// the same function. Instructions come in fixed groups, which lets one pass verify them:
//
//   kernel    shape, allocate, invoke
//   view      shape, view
//   If        branch, call, jump, call
//   Loop      loop_begin, loop_test, call, loop_next, loop_end; and the same for Scan
//   function  call
enum class Opcode : uint8_t {
  kReturn = 0,     // tensors...: hands them to the caller.
  kShape = 1,      // call: works out its output shapes, and readies its kernel for them.
  kAllocate = 2,   // call: takes its outputs and workspace from the pool.
  kInvoke = 3,     // call: runs its kernel.
  kView = 4,       // call: makes its output share the memory of its first input.
  kFree = 5,       // tensors...: drops them.
  kCall = 6,       // call, function: enters the function.
  kBranch = 7,     // call, target: jumps if the condition is false.
  kJump = 8,       // target
  kLoopBegin = 9,  // call: takes the trip count and the initial values.
  kLoopTest = 10,  // call, target: jumps if no trip is left, or else readies the body's arguments.
  kLoopNext = 11,  // call, target: takes the body's results, and jumps.
  kLoopEnd = 12,   // call: sets its outputs.
};
inline constexpr int kOpcodeCount = 13;

std::string_view OpcodeName(Opcode opcode);

// Whether the first operand is a call.
constexpr bool NamesCall(Opcode opcode) {
  return opcode != Opcode::kReturn && opcode != Opcode::kFree && opcode != Opcode::kJump;
}

// The VM's registers are the program's tensors.
struct Instruction {
  Opcode opcode = Opcode::kReturn;
  std::vector<int32_t> operands;
};

// Of functions inside functions, counting the main one.
inline constexpr int kMaxCallDepth = 256;

}  // namespace lamina
