#include "remote/agent/child_process.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstring>

namespace lamina::remote {
namespace {

// Lets go of the client's connection, the queue's lock and the other workers.
void KeepOnlyDescriptor(int kept) {
  // A connection has a few descriptors, and one for each of its workers.
  constexpr int kDescriptorsInUse = 128;
  const int null = open("/dev/null", O_RDWR);
  dup2(null, STDIN_FILENO);
  dup2(null, STDOUT_FILENO);
  for (int descriptor = STDERR_FILENO + 1; descriptor < kDescriptorsInUse; ++descriptor) {
    if (descriptor != kept) close(descriptor);
  }
}

}  // namespace

pid_t ForkBoundChild(FunctionRef<void()> body) {
  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child < 0) ThrowDevice("the agent cannot start a process: {}", SystemErrorText());
  if (child > 0) return child;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  try {
    if (getppid() == parent) body();
  } catch (...) {
    _exit(1);  // Unwinding further would run the parent's code.
  }
  _exit(0);
}

ChildProcess::ChildProcess(const char* name, FunctionRef<void(Channel&)> body) {
  std::pair<Descriptor, Descriptor> ends = MakeSocketPair();
  pid_ = ForkBoundChild([&] {
    prctl(PR_SET_NAME, name);
    KeepOnlyDescriptor(ends.second.get());
    Channel parent(std::make_unique<Stream>(std::move(ends.second)), kMaxRequestBytes);
    body(parent);
  });
  channel_ =
      std::make_unique<Channel>(std::make_unique<Stream>(std::move(ends.first)), kMaxReplyBytes);
}

void ChildProcess::Signal(int signal) const {
  if (pid_ > 0) kill(pid_, signal);
}

std::string ChildProcess::Kill() {
  if (pid_ <= 0) return "has ended";
  Signal(SIGKILL);
  int status = 0;
  while (waitpid(pid_, &status, 0) < 0 && errno == EINTR) {
  }
  pid_ = -1;
  if (!WIFSIGNALED(status)) return fmt::format("ended with status {}", WEXITSTATUS(status));
  return fmt::format("was killed by signal {} ({}){}", WTERMSIG(status),
                     strsignal(WTERMSIG(status)),
                     WTERMSIG(status) == SIGKILL ? ", perhaps for lack of memory" : "");
}

}  // namespace lamina::remote
