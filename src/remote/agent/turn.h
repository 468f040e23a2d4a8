#pragma once

#include <string>

#include "base/function_ref.h"
#include "remote/stream.h"

namespace lamina::remote {

// The right to use the device, which one job has at a time. It is a lock on a file, so it also
// holds among agents that separate ssh logins started, and it ends with its process.
class Turn {
 public:
  // Calls `while_waiting` five times a second until the turn comes. Throwing gives up.
  Turn(const std::string& cache_folder, FunctionRef<void()> while_waiting);

 private:
  Descriptor lock_;
};

}  // namespace lamina::remote
