#include <getopt.h>
#include <unistd.h>

#include <array>

#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "base/error.h"
#include "base/memory.h"
#include "base/option_spelling.h"
#include "base/parse.h"
#include "lamina/version.h"
#include "program/format/program_file.h"
#include "remote/agent/agent.h"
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
  --cache-dir DIR         For programs and the queue. Default: ~/.cache/lamina
  --cache-limit SIZE      For all cached programs together. Default: 1GiB
  --memory-limit SIZE     For each loaded program. Default: the device's memory
  --time-limit SECONDS    For each job. Default: 3600
  --stall-limit SECONDS   For a handshake, and for silence during an upload. Default: 10
  --version
  --help
)";

constexpr std::array<option, 11> kAgentFlags = {{{"listen", required_argument, nullptr, 'l'},
                                                 {"key-file", required_argument, nullptr, 'k'},
                                                 {"stdio", no_argument, nullptr, 's'},
                                                 {"cache-dir", required_argument, nullptr, 'd'},
                                                 {"cache-limit", required_argument, nullptr, 'c'},
                                                 {"memory-limit", required_argument, nullptr, 'm'},
                                                 {"time-limit", required_argument, nullptr, 't'},
                                                 {"stall-limit", required_argument, nullptr, 'w'},
                                                 {"version", no_argument, nullptr, 'v'},
                                                 {"help", no_argument, nullptr, 'h'},
                                                 {}}};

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

double SecondsArgument(std::string_view flag, const char* text) {
  char* end = nullptr;
  const double seconds = std::strtod(text, &end);
  if (*end != '\0' || !(seconds > 0)) {
    ThrowInvalid("--{} needs a number of seconds above 0, not '{}'", flag, text);
  }
  return seconds;
}

void ReadFlag(int code, std::string_view name, AgentCommand& command) {
  AgentOptions& options = command.options;
  switch (code) {
    case 'l':
      command.address = optarg;
      break;
    case 'k':
      options.key = KeyFromFile(optarg);
      break;
    case 's':
      command.stdio = true;
      break;
    case 'd':
      options.cache_folder = optarg;
      break;
    case 'c':
      options.cache_limit_bytes = SizeArgument(name, optarg);
      break;
    case 'm':
      options.memory_limit_bytes = SizeArgument(name, optarg);
      break;
    case 't':
      options.time_limit_seconds = SecondsArgument(name, optarg);
      break;
    case 'w':
      options.stall_limit_seconds = SecondsArgument(name, optarg);
      break;
    case 'v':
      command.text_to_print = fmt::format("lamina-agent {} (protocol {}, program format {})\n",
                                          Version(), kProtocolVersion, kProgramFormatVersion);
      break;
    default:
      command.text_to_print = kUsage;
  }
}

AgentCommand ReadCommandLine(int argc, char** argv) {
  AgentCommand command;
  command.options.memory_limit_bytes = MachineMemoryBytes();
  command.options.log = Log;
  int index = 0;
  for (int code = 0; (code = getopt_long(argc, argv, ":h", kAgentFlags.data(), &index)) != -1;) {
    if (code == ':') ThrowInvalid("{} needs a value", argv[optind - 1]);
    if (code == '?') ThrowInvalid("unknown option {}; see --help", argv[optind - 1]);
    ReadFlag(code, kAgentFlags[index].name, command);
  }
  if (optind < argc) ThrowInvalid("unexpected argument '{}'; see --help", argv[optind]);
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
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  if (!command.stdio) Listen(command.address.value_or("127.0.0.1"), options);
  if (isatty(STDIN_FILENO) != 0 || isatty(STDOUT_FILENO) != 0) {
    ThrowInvalid("--stdio needs pipes, not a terminal, as in --remote 'exec:lamina-agent --stdio'");
  }
  ServeConnection(std::make_unique<Stream>(Descriptor(STDIN_FILENO), Descriptor(STDOUT_FILENO)),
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
