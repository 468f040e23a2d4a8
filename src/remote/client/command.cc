#include "remote/client/command.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>

#include "base/error.h"

extern char** environ;  // NOLINT(readability-redundant-declaration)

namespace lamina::remote {
namespace {

// Gives 0, or an error number.
int Spawn(const std::vector<std::string>& arguments, int socket, int standard_error, pid_t& pid) {
  std::vector<char*> argv;
  argv.reserve(arguments.size() + 1);
  for (const std::string& argument : arguments) argv.push_back(const_cast<char*>(argument.c_str()));
  argv.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, socket, STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, socket, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, standard_error, STDERR_FILENO);
  // It stays in the terminal's process group, so that ssh can ask for a password. But Ctrl-C must
  // end only the job, and not the connection with it.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t blocked;
  sigemptyset(&blocked);
  sigaddset(&blocked, SIGINT);
  posix_spawnattr_setsigmask(&attributes, &blocked);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
  const int result = posix_spawnp(&pid, argv[0], &actions, &attributes, argv.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  return result;
}

std::string LastWords(int descriptor) {
  constexpr off_t kMostBytes = 1500;
  std::string text(kMostBytes, '\0');
  const off_t start = std::max<off_t>(lseek(descriptor, 0, SEEK_END) - kMostBytes, 0);
  text.resize(std::max<ssize_t>(pread(descriptor, text.data(), text.size(), start), 0));
  std::erase(text, '\r');
  text.erase(text.find_last_not_of(" \n") + 1);
  return text;
}

}  // namespace

Command::Command(const std::vector<std::string>& arguments, std::unique_ptr<Stream>& stream)
    : name_(arguments[0] == "/bin/sh" ? "the command" : arguments[0]),
      parent_(getpid()),
      standard_error_(memfd_create("lamina-stderr", MFD_CLOEXEC)) {
  std::pair<Descriptor, Descriptor> ends = MakeSocketPair();
  errno = Spawn(arguments, ends.second.get(), standard_error_.get(), pid_);
  if (errno == ENOENT) ThrowDevice("{} is not installed, or not on the PATH", name_);
  if (errno != 0) ThrowDevice("cannot run {}: {}", name_, SystemErrorText());
  stream = std::make_unique<Stream>(std::move(ends.first));
}

Command::~Command() {
  if (getpid() != parent_) return;  // A fork of the client has no business with it.
  for (const int signal : {SIGTERM, SIGKILL}) {
    if (WaitForExit(0.25)) return;
    kill(pid_, signal);
  }
  WaitForExit(1);
}

bool Command::WaitForExit(double seconds) {
  const Stopwatch waited;
  while (!status_) {
    int status = 0;
    // It also counts as ended if the program that hosts this library has reaped it.
    if (waitpid(pid_, &status, WNOHANG) != 0) {
      status_ = status;
    } else if (waited.seconds() > seconds) {
      return false;
    } else {
      usleep(1000);
    }
  }
  return true;
}

Error Command::Explain(const Error& error) {
  std::string message = error.what();
  if (message == "interrupted") return error;
  WaitForExit(0.25);
  const int status = status_.value_or(0);
  if (WIFSIGNALED(status)) {
    message += fmt::format("; {} was killed by signal {}", name_, WTERMSIG(status));
  } else if (status != 0) {
    message += fmt::format("; {} ended with status {}", name_, WEXITSTATUS(status));
  }
  const std::string words = LastWords(standard_error_.get());
  if (!words.empty()) message += ":\n" + words;
  return {error.kind(), message};
}

}  // namespace lamina::remote
