#include <array>
#include <cstdio>

#include "base/cache/disk_cache.h"
#include "base/error.h"
#include "base/memory.h"
#include "base/options/option_spelling.h"
#include "base/options/parse.h"
#include "platform/io/terminal.h"
#include "platform/process/arguments.h"
#include "platform/process/signals.h"
#include "remote/agent/agent.h"
#include "remote/agent/job_record.h"
#include "remote/agent/program_cache.h"
#include "remote/protocol.h"

namespace lamina::remote {
namespace {

constexpr std::string_view kUsage = R"(Runs and times models on this device for `lamina --remote`.

Usage: lamina-agent [--listen HOST:PORT] [--key-file FILE] [OPTIONS]
       lamina-agent --stdio [OPTIONS]

  --listen HOST:PORT      Serve TCP clients. Default: 127.0.0.1:9090. Port 0 picks a free one
  --key-file FILE         The key from `lamina keygen`. Any address but loopback needs one
  --stdio                 Serve one client on standard input and output
  --cache-dir DIR         For programs, GPU kernels and the queue. Default: ~/.cache/lamina
  --cache-limit SIZE      For all cached programs together. Default: 1GiB
  --memory-limit SIZE     For each loaded program. Default: the device's memory
  --time-limit SECONDS    For each job. Default: 3600
  --stall-limit SECONDS   For a handshake, and for silence during an upload. Default: 10
  --job-log FILE          Add a line of JSON to this file for each job
  --version
  --help
)";

struct AgentCommand {
  std::string text_to_print;  // In place of serving.
  std::optional<std::string> address;
  bool stdio = false;
  AgentOptions options;
};

void Log(std::string_view text) {
  std::fputs(fmt::format("lamina-agent: {}\n", text).c_str(), stderr);
}

int64_t SizeArgument(std::string_view flag, std::string_view text) {
  const std::optional<int64_t> bytes = ParseBytes(text);
  if (!bytes) ThrowInvalid("--{} needs a size such as 512MiB, not '{}'", flag, text);
  return *bytes;
}

double SecondsArgument(std::string_view flag, std::string_view text) {
  const std::optional<double> seconds = ParseReal(text);
  if (!seconds || !(*seconds > 0)) {
    ThrowInvalid("--{} needs a number of seconds above 0, not '{}'", flag, text);
  }
  return *seconds;
}

constexpr std::array<platform::LongOption, 11> kAgentFlags = {{{"listen", true},
                                                               {"key-file", true},
                                                               {"stdio"},
                                                               {"cache-dir", true},
                                                               {"cache-limit", true},
                                                               {"memory-limit", true},
                                                               {"time-limit", true},
                                                               {"stall-limit", true},
                                                               {"job-log", true},
                                                               {"version"},
                                                               {"help"}}};

void ReadFlag(std::string_view name, const std::string& value, AgentCommand& command) {
  AgentOptions& options = command.options;
  if (name == "listen") command.address = value;
  if (name == "key-file") options.key = KeyFromFile(value);
  if (name == "stdio") command.stdio = true;
  if (name == "cache-dir") options.cache_folder = value;
  if (name == "cache-limit") options.cache_limit_bytes = SizeArgument(name, value);
  if (name == "memory-limit") options.memory_limit_bytes = SizeArgument(name, value);
  if (name == "time-limit") options.time_limit_seconds = SecondsArgument(name, value);
  if (name == "stall-limit") options.stall_limit_seconds = SecondsArgument(name, value);
  if (name == "job-log") options.job_log = value;
  if (name == "help") command.text_to_print = kUsage;
  if (name == "version") command.text_to_print = "lamina-agent " + OwnHello().ToString() + "\n";
}

AgentCommand ReadCommandLine(int argc, char** argv) {
  using Kind = platform::Argument::Kind;
  AgentCommand command;
  command.options.memory_limit_bytes = MachineMemoryBytes();
  command.options.log = Log;
  for (const auto& [kind, option, text] : platform::ReadArguments(argc, argv, kAgentFlags)) {
    if (kind == Kind::kOptionWithoutValue) ThrowInvalid("{} needs a value", text);
    if (kind == Kind::kUnknownOption) ThrowInvalid("unknown option {}; see --help", text);
    if (kind == Kind::kOperand) ThrowInvalid("unexpected argument '{}'; see --help", text);
    ReadFlag(kAgentFlags[option].name, text, command);
  }
  if (command.stdio && (command.address || command.options.key)) {
    ThrowInvalid("--stdio cannot be used with --listen or --key-file");
  }
  return command;
}

void RunAgent(AgentCommand command) {
  if (!command.text_to_print.empty()) {
    std::fputs(command.text_to_print.c_str(), stdout);
    return;
  }
  AgentOptions& options = command.options;
  if (options.cache_folder.empty()) options.cache_folder = DefaultCacheFolder();
  MakeCacheFolder(options.cache_folder);
  if (!options.job_log.empty()) JobRecord::CheckLog(options.job_log);
  KeepCachesUnder(options.cache_folder);
  platform::IgnoreSignal(platform::Signal::kBrokenPipe);
  platform::IgnoreSignal(platform::Signal::kFileTooLarge);
  if (!command.stdio) Listen(command.address.value_or("127.0.0.1"), options);
  if (platform::IsTerminal(platform::kStandardInput) ||
      platform::IsTerminal(platform::kStandardOutput)) {
    ThrowInvalid("--stdio needs pipes, not a terminal, as in --remote 'exec:lamina-agent --stdio'");
  }
  ServeConnection(std::make_unique<Stream>(Descriptor(platform::kStandardInput),
                                           Descriptor(platform::kStandardOutput)),
                  options);
}

}  // namespace
}  // namespace lamina::remote

int main(int argc, char** argv) {
  lamina::UseOptionSpelling(&lamina::kFlagSpelling);
  try {
    lamina::remote::RunAgent(lamina::remote::ReadCommandLine(argc, argv));
    return 0;
  } catch (const lamina::Error& error) {
    lamina::remote::Log(error.what());
    return error.kind() == lamina::ErrorKind::kDevice ? 4 : 2;
  } catch (const std::exception& error) {
    lamina::remote::Log(error.what());
    return 4;
  }
}
