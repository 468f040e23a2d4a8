#include "remote/client/launch.h"

#include <algorithm>

#include "base/error.h"
#include "remote/client/agent_binary.h"

namespace lamina::remote {
namespace {

constexpr std::string_view kDeviceMark = "lamina-device ";
constexpr std::string_view kReadyMark = "lamina-ready";

// One login does everything, so that a password is asked for once. The script describes the device,
// reads a size, takes that many bytes as the new agent, and then becomes the agent. It is the same
// text for every host. It has no quote, backslash, newline or ! that a login shell could misread.
constexpr std::string_view kLaunchScript =
    R"(a=$d/lamina-agent; have=none; command -v lamina-agent >/dev/null && have=installed; )"
    R"([ -x "$a" ] && have=copied:$(sha256sum 2>/dev/null <"$a"); )"
    R"(echo; echo lamina-device $(uname -s) $(uname -m) $have; read size || exit; )"
    R"(if [ $size -gt 0 ]; then new=$a.$$; umask 077; )"
    R"(mkdir -p "$d" && head -c $size >"$new" && [ $(wc -c <"$new") -eq $size ] && )"
    R"(chmod 700 "$new" && mv -f "$new" "$a" || { rm -f "$new"; exit 1; }; fi; )"
    R"([ -x "$a" ] || a=lamina-agent; echo lamina-ready; exec "$a" --stdio --cache-dir "$d")";

std::vector<std::string> LoginArguments(const Endpoint& endpoint) {
  const auto in_shell = [](std::string_view folder) {
    return fmt::format("sh -c 'd={}; {}'", folder, kLaunchScript);
  };
  if (endpoint.scheme == Endpoint::Scheme::kAdb) {
    std::vector<std::string> arguments = {"adb"};
    if (!endpoint.host.empty()) arguments.insert(arguments.end(), {"-s", endpoint.host});
    arguments.insert(arguments.end(), {"shell", "-T", in_shell("/data/local/tmp/lamina")});
    return arguments;
  }
  // No terminal, no escape character, and no command from the user's configuration.
  std::vector<std::string> arguments = {"ssh", "-T", "-e", "none", "-o", "RemoteCommand=none"};
  if (!endpoint.user.empty()) arguments.insert(arguments.end(), {"-l", endpoint.user});
  if (endpoint.port) arguments.insert(arguments.end(), {"-p", std::to_string(*endpoint.port)});
  arguments.insert(arguments.end(),
                   {"--", endpoint.host, in_shell("${XDG_CACHE_HOME:-$HOME/.cache}/lamina")});
  return arguments;
}

// Gives the rest of the first line that starts with `mark`. Login scripts may print others.
std::string ReadMarkedLine(Stream& stream, std::string_view mark) {
  constexpr int kMostBytes = 64 << 10;
  std::string line;
  for (int count = 0; count < kMostBytes; ++count) {
    char next = 0;
    stream.Read(std::as_writable_bytes(std::span(&next, 1)));
    if (next != '\n') {
      line += next;
      continue;
    }
    if (!line.starts_with(mark)) {
      line.clear();
      continue;
    }
    if (line.ends_with('\r')) {
      ThrowDevice("the device's shell changes line ends, so it cannot carry binary data");
    }
    return line.substr(mark.size());
  }
  ThrowDevice("the device's shell does not answer as a POSIX shell would");
}

struct DeviceReport {
  std::string system;
  std::string processor;
  std::string agent;  // "none", "installed", or "copied:" and its SHA-256.
};

DeviceReport ReadDeviceReport(Stream& stream) {
  std::string rest = ReadMarkedLine(stream, kDeviceMark);
  const auto next_word = [&rest] {
    std::string word = rest.substr(0, rest.find(' '));
    rest.erase(0, word.size() + 1);
    return word;
  };
  return {next_word(), next_word(), next_word()};
}

void SendAgent(Stream& stream, std::span<const std::byte> bytes, const Control& control) {
  constexpr size_t kPieceBytes = 256 << 10;
  const std::string size = fmt::format("{}\n", bytes.size());
  stream.Write(std::as_bytes(std::span(size)));
  for (size_t sent = 0; sent < bytes.size();) {
    const size_t piece = std::min(kPieceBytes, bytes.size() - sent);
    stream.Write(bytes.subspan(sent, piece));
    sent += piece;
    if (control.progress) control.progress("copying the agent", sent, std::ssize(bytes));
  }
}

// The bytes to copy over: none if the device's own agent is the one to run.
SharedBytes AgentToCopy(const Endpoint& endpoint, const DeviceReport& device,
                        const Control& control) {
  if (device.system != "Linux") {
    ThrowUnsupported("the agent needs Linux or Android, and the device runs {}", device.system);
  }
  const std::optional<AgentBinary> agent =
      FindAgentBinary(device.processor, endpoint.scheme == Endpoint::Scheme::kAdb);
  if (!agent) {
    if (device.agent == "none") ThrowNoAgentFor(device.processor);
    return {};  // The handshake will tell whether that one will do.
  }
  Sha256 hash;
  hash.Add(agent->file.bytes);
  if (device.agent == "copied:" + ToHex(hash.Finish())) return {};
  if (control.note) {
    control.note(fmt::format("copying {} ({}) to the device", agent->path,
                             FormatBytes(std::ssize(agent->file.bytes))));
  }
  return agent->file;
}

}  // namespace

Transport LaunchAgent(const Endpoint& endpoint, const Control& control) {
  Transport transport;
  transport.command = std::make_unique<Command>(LoginArguments(endpoint), transport.stream);
  Stream& stream = *transport.stream;
  // Someone may be typing a password, and later a slow link may be emptying ssh's buffers.
  stream.patience = PatienceFor(control);
  stream.patience.silence_seconds =
      control.timeout_seconds > 0 ? std::max(control.timeout_seconds, 10.0) : 120;
  try {
    const SharedBytes agent = AgentToCopy(endpoint, ReadDeviceReport(stream), control);
    SendAgent(stream, agent.bytes, control);
    ReadMarkedLine(stream, kReadyMark);
  } catch (const Error& error) {
    throw transport.command->Explain(error);
  }
  return transport;
}

}  // namespace lamina::remote
