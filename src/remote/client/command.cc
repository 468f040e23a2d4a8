#include "remote/client/command.h"

#include <thread>

#include "base/error.h"
#include "platform/io/files.h"
#include "platform/process/signals.h"

namespace lamina::remote {
namespace {

std::string LastWords(const Descriptor& file) {
  constexpr int64_t kMostBytes = 1500;
  std::string text = platform::ReadEndOfFile(file, kMostBytes);
  std::erase(text, '\r');
  text.erase(text.find_last_not_of(" \n") + 1);
  return text;
}

}  // namespace

Command::Command(const std::vector<std::string>& arguments, std::unique_ptr<Stream>& stream)
    : name_(arguments[0] == "/bin/sh" ? "the command" : arguments[0]),
      parent_(platform::CurrentProcessId()),
      standard_error_(platform::CreateMemoryFile().value) {
  std::pair<Descriptor, Descriptor> ends = MakeSocketPair();
  const auto [pid, error] = platform::StartProgram(arguments, ends.second, standard_error_);
  if (error == std::errc::no_such_file_or_directory) {
    ThrowDevice("{} is not installed, or not on the PATH", name_);
  }
  if (error) ThrowDevice("cannot run {}: {}", name_, error.message());
  pid_ = pid;
  stream = std::make_unique<Stream>(std::move(ends.first));
}

Command::~Command() {
  if (platform::CurrentProcessId() != parent_)
    return;  // A fork of the client has no business with it.
  for (const auto signal : {platform::Signal::kTerminate, platform::Signal::kKill}) {
    if (WaitForExit(0.25)) return;
    platform::SendSignal(pid_, signal);
  }
  WaitForExit(1);
}

bool Command::WaitForExit(double seconds) {
  const Stopwatch waited;
  while (!end_ && !(end_ = platform::CheckForEnd(pid_))) {
    if (waited.seconds() > seconds) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return true;
}

Error Command::Explain(const Error& error) {
  std::string message = error.what();
  if (message == "interrupted") return error;
  WaitForExit(0.25);
  const platform::ProcessEnd end = end_.value_or(platform::ProcessEnd());
  if (end.signal != 0) {
    message += fmt::format("; {} was killed by signal {}", name_, end.signal);
  } else if (end.status != 0) {
    message += fmt::format("; {} ended with status {}", name_, end.status);
  }
  const std::string words = LastWords(standard_error_);
  if (!words.empty()) message += ":\n" + words;
  return {error.kind(), message};
}

}  // namespace lamina::remote
