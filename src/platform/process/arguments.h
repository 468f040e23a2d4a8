#pragma once

#include <span>
#include <string>
#include <vector>

// A command line by GNU's conventions, read by the C library, which costs the agent no size.
namespace lamina::platform {

struct LongOption {
  const char* name = "";
  bool takes_value = false;
};

struct Argument {
  enum class Kind { kOption, kUnknownOption, kOptionWithoutValue, kOperand };

  Kind kind = Kind::kOption;
  size_t option = 0;  // For kOption, its index,
  std::string text;   // and its value. Otherwise, the word as it was typed.
};

// Options come first, in their order. -h stands for --help. A process may call this once.
std::vector<Argument> ReadArguments(int argc, char** argv, std::span<const LongOption> options);

}  // namespace lamina::platform
