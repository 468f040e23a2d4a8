#include "remote/agent/child_process.h"

#include "platform/process/processes.h"

namespace lamina::remote {

int ForkBoundChild(FunctionRef<void()> body) {
  const auto [child, error] = platform::ForkBoundChild(body);
  if (error) ThrowDevice("the agent cannot start a process: {}", error.message());
  return child;
}

ChildProcess::ChildProcess(const char* name, FunctionRef<void(Channel&)> body) {
  std::pair<Descriptor, Descriptor> ends = MakeSocketPair();
  pid_ = ForkBoundChild([&] {
    platform::NameThisProcess(name);
    // Lets go of the client's connection, the queue's lock and the other workers.
    platform::KeepOnlyDescriptor(ends.second);
    Channel parent(std::make_unique<Stream>(std::move(ends.second)), kMaxRequestBytes);
    body(parent);
  });
  channel_ =
      std::make_unique<Channel>(std::make_unique<Stream>(std::move(ends.first)), kMaxReplyBytes);
}

std::string ChildProcess::Kill() {
  if (pid_ <= 0) return "has ended";
  Signal(platform::Signal::kKill);
  const platform::ProcessEnd end = platform::WaitForEnd(std::exchange(pid_, -1));
  if (end.signal == 0) return fmt::format("ended with status {}", end.status);
  return fmt::format("was killed by signal {} ({}){}", end.signal, end.SignalName(),
                     end.was_killed_outright() ? ", perhaps for lack of memory" : "");
}

}  // namespace lamina::remote
