#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "lamina/error.h"
#include "platform/process/processes.h"
#include "remote/stream.h"

namespace lamina::remote {

// A running program, such as ssh, whose standard input and output lead to an agent.
class Command {
 public:
  // Finds `arguments[0]` on the PATH, and sets `stream`.
  Command(const std::vector<std::string>& arguments, std::unique_ptr<Stream>& stream);
  // Gives it a moment to end by itself, as it should once its stream is closed.
  ~Command();
  Command(const Command&) = delete;
  Command& operator=(const Command&) = delete;

  // `error`, with how the program ended and its last words, which usually hold the real cause.
  Error Explain(const Error& error);

 private:
  bool WaitForExit(double seconds);

  std::string name_;
  int pid_ = -1;
  int parent_ = -1;
  Descriptor standard_error_;  // A temporary file: the library never prints.
  std::optional<platform::ProcessEnd> end_;
};

}  // namespace lamina::remote
