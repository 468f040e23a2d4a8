#include "platform/process/processes.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

extern char** environ;  // NOLINT(readability-redundant-declaration)

namespace lamina::platform {
namespace {

ProcessEnd EndFrom(int status) {
  if (WIFSIGNALED(status)) return {.signal = WTERMSIG(status)};
  return {.status = WEXITSTATUS(status)};
}

}  // namespace

int CurrentProcessId() { return getpid(); }

void NameThisProcess(const char* name) { prctl(PR_SET_NAME, name); }

Result<int> ForkBoundChild(const std::function<void()>& body) {
  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child < 0) return {-1, LastError()};
  if (child > 0) return {child};
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  try {
    if (getppid() == parent) body();
  } catch (...) {
    _exit(1);  // Unwinding further would run the parent's code.
  }
  _exit(0);
}

void KeepOnlyDescriptor(const Descriptor& kept) {
  // An agent's connection has a few descriptors, and one for each of its workers.
  constexpr int kDescriptorsInUse = 128;
  const int null = open("/dev/null", O_RDWR);
  dup2(null, kStandardInput);
  dup2(null, kStandardOutput);
  for (int descriptor = kStandardError + 1; descriptor < kDescriptorsInUse; ++descriptor) {
    if (descriptor != kept.get()) close(descriptor);
  }
}

Result<int> StartProgram(const std::vector<std::string>& arguments, const Descriptor& socket,
                         const Descriptor& standard_error) {
  std::vector<char*> argv;
  argv.reserve(arguments.size() + 1);
  for (const std::string& argument : arguments) argv.push_back(const_cast<char*>(argument.c_str()));
  argv.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, socket.get(), kStandardInput);
  posix_spawn_file_actions_adddup2(&actions, socket.get(), kStandardOutput);
  posix_spawn_file_actions_adddup2(&actions, standard_error.get(), kStandardError);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t blocked;
  sigemptyset(&blocked);
  sigaddset(&blocked, SIGINT);
  posix_spawnattr_setsigmask(&attributes, &blocked);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
  pid_t child = -1;
  const int cause = posix_spawnp(&child, argv[0], &actions, &attributes, argv.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  return {child, {cause, std::generic_category()}};
}

bool ProcessEnd::was_killed_outright() const { return signal == SIGKILL; }
std::string ProcessEnd::SignalName() const { return strsignal(signal); }

ProcessEnd WaitForEnd(int child) {
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return EndFrom(status);
}

std::optional<ProcessEnd> CheckForEnd(int child) {
  int status = 0;
  if (waitpid(child, &status, WNOHANG) == 0) return std::nullopt;
  return EndFrom(status);
}

int ReapEndedChildren() {
  int count = 0;
  while (waitpid(-1, nullptr, WNOHANG) > 0) ++count;
  return count;
}

}  // namespace lamina::platform
