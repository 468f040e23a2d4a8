#pragma once

#include <string>

#include "base/function_ref.h"
#include "platform/process/signals.h"
#include "remote/channel.h"

namespace lamina::remote {

// Runs `body` in a forked process, which ends when it returns or when this process dies.
int ForkBoundChild(FunctionRef<void()> body);

// A forked process whose only link to the world is a channel to its parent.
class ChildProcess {
 public:
  ChildProcess(const char* name, FunctionRef<void(Channel&)> body);
  ~ChildProcess() { Kill(); }
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;

  Channel& channel() { return *channel_; }
  void Signal(platform::Signal signal) const { platform::SendSignal(pid_, signal); }
  // Says how it ended, which tells something if it had done so already.
  std::string Kill();

 private:
  int pid_ = -1;
  std::unique_ptr<Channel> channel_;
};

}  // namespace lamina::remote
