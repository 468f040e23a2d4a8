#pragma once

#include "platform/process/signals.h"

namespace lamina {

// How signals behave while a command runs. The earlier behaviour returns afterwards, since the
// command may be part of a Python process.
//
// Ctrl-C ends the process at once, which is safe because files get their names only when complete.
// A closed pipe or a file size limit becomes a write error.
class CommandSignals {
 public:
  // Work is expected to stop itself after `timeout_seconds`. If it has not shortly afterwards, as
  // inside one endless kernel, the process exits with `timeout_status`. 0: no limit.
  CommandSignals(double timeout_seconds, int timeout_status);
  ~CommandSignals();
  CommandSignals(const CommandSignals&) = delete;
  CommandSignals& operator=(const CommandSignals&) = delete;

 private:
  platform::SavedSignalActions saved_;
  bool has_alarm_;
};

}  // namespace lamina
