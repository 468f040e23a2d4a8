#pragma once

#include "platform/process/processes.h"

namespace lamina {

// Tells whether the process has forked since this was made. A child has none of its parent's
// threads.
class ForkGuard {
 public:
  bool is_in_child() const { return platform::CurrentProcessId() != process_; }

 private:
  int process_ = platform::CurrentProcessId();
};

}  // namespace lamina
