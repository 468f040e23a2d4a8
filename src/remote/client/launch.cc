#include "remote/client/launch.h"

#include <algorithm>

#include "base/error.h"
#include "base/options/parse.h"
#include "remote/client/agent_binary.h"
#include "remote/protocol.h"

namespace lamina::remote {
namespace {

constexpr std::string_view kDeviceMark = "lamina-device ";
constexpr std::string_view kInstalledMark = "lamina-installed";
constexpr std::string_view kStartedMark = "lamina-started ";

// What the script takes in place of the size of a new agent.
constexpr int64_t kUseCopiedAgent = 0;
constexpr int64_t kUseInstalledAgent = -1;

// One login does everything, so that a password is asked for once. The script describes the device,
// reads a size, takes that many bytes as the new agent, and then becomes the agent, or reads
// another size if that one does not start. It is the same text for every host. It has no quote,
// backslash, newline or ! that a login shell could misread. Android 7 and 8 have no `head -c`.
constexpr std::string_view kLaunchScript =
    R"(a=$d/lamina-agent; umask 077; )"
    R"(folder=unusable; mkdir -p "$d" && [ -w "$d" ] && folder=usable; )"
    R"(copied=none; [ -x "$a" ] && copied=sha256:$(sha256sum 2>/dev/null <"$a"); )"
    R"(echo; echo lamina-device $(uname -s) $(uname -m) $folder $copied; )"
    R"(echo lamina-installed $(lamina-agent --version 2>/dev/null </dev/null); )"
    R"(take() { if head -c 1 </dev/null 2>/dev/null; then head -c $1; )"
    R"(else dd bs=1 count=$1 2>/dev/null; fi; }; )"
    R"(while read size; do run=$a; [ $size -lt 0 ] && run=lamina-agent; )"
    R"(if [ $size -gt 0 ]; then new=$a.$$; take $size >"$new" && [ $(wc -c <"$new") -eq $size ] && )"
    R"(chmod 700 "$new" && mv -f "$new" "$a" || { rm -f "$new"; exit 1; }; fi; )"
    R"("$run" --version >/dev/null </dev/null && echo lamina-started yes && )"
    R"(exec "$run" --stdio --cache-dir "$d"; echo lamina-started no; done)";

std::vector<std::string> LoginArguments(const Endpoint& endpoint) {
  const auto in_shell = [&endpoint](std::string_view usual_folder) {
    return fmt::format("sh -c 'd={}; {}'", endpoint.folder.empty() ? usual_folder : endpoint.folder,
                       kLaunchScript);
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
  bool has_usable_folder = false;
  std::string copied;              // "none", or "sha256:" and the hash of the agent in that folder.
  std::optional<Hello> installed;  // The agent on the PATH.
};

DeviceReport ReadDeviceReport(Stream& stream) {
  std::string rest = ReadMarkedLine(stream, kDeviceMark);
  const auto next_word = [&rest] {
    std::string word = rest.substr(0, rest.find(' '));
    rest.erase(0, word.size() + 1);
    return word;
  };
  return {next_word(), next_word(), next_word() == "usable", next_word(),
          ParseVersionLine(std::string(Trimmed(ReadMarkedLine(stream, kInstalledMark))))};
}

void SendSize(Stream& stream, int64_t size) {
  const std::string line = fmt::format("{}\n", size);
  stream.Write(std::as_bytes(std::span(line)));
}

bool HasStarted(Stream& stream) { return ReadMarkedLine(stream, kStartedMark) == "yes"; }

bool StartsWithoutCopying(Stream& stream, int64_t which) {
  SendSize(stream, which);
  return HasStarted(stream);
}

bool StartsOnceCopied(Stream& stream, const AgentBinary& agent, const Control& control) {
  constexpr size_t kPieceBytes = 256 << 10;
  const std::span<const std::byte> bytes = agent.file.bytes;
  if (control.note) {
    control.note(
        fmt::format("copying {} ({}) to the device", agent.path, FormatBytes(std::ssize(bytes))));
  }
  SendSize(stream, std::ssize(bytes));
  for (size_t sent = 0; sent < bytes.size();) {
    const size_t piece = std::min(kPieceBytes, bytes.size() - sent);
    stream.Write(bytes.subspan(sent, piece));
    sent += piece;
    if (control.progress) control.progress("copying the agent", sent, std::ssize(bytes));
  }
  return HasStarted(stream);
}

bool IsOnDevice(const AgentBinary& agent, const DeviceReport& device) {
  Sha256 hash;
  hash.Add(agent.file.bytes);
  return device.copied == "sha256:" + ToHex(hash.Finish());
}

// Gives false if no agent starts.
bool StartBestAgent(Stream& stream, const Endpoint& endpoint, const DeviceReport& device,
                    const Control& control) {
  // An installed agent may have been built for the board's GPU, which no copy from here can use.
  if (device.installed && CanWorkTogether(OwnHello(), *device.installed) && !ChosenAgentPath()) {
    if (control.note && device.installed->ToString() != OwnHello().ToString()) {
      control.note(
          fmt::format("using the device's own agent, Lamina {}; set LAMINA_AGENT to copy another",
                      device.installed->ToString()));
    }
    return StartsWithoutCopying(stream, kUseInstalledAgent);
  }
  const std::vector<AgentBinary> agents =
      FindAgentBinaries(device.processor, endpoint.scheme == Endpoint::Scheme::kAdb);
  if (agents.empty()) {
    if (device.copied == "none") ThrowNoAgentFor(device.processor);
    return StartsWithoutCopying(stream,
                                kUseCopiedAgent);  // The handshake tells whether it will do.
  }
  for (const AgentBinary& agent : agents) {
    if (IsOnDevice(agent, device) && StartsWithoutCopying(stream, kUseCopiedAgent)) return true;
  }
  for (const AgentBinary& agent : agents) {
    if (StartsOnceCopied(stream, agent, control)) return true;
  }
  return false;
}

void StartAgent(Stream& stream, const Endpoint& endpoint, const Control& control) {
  const DeviceReport device = ReadDeviceReport(stream);
  if (device.system != "Linux") {
    ThrowUnsupported("the agent needs Linux or Android, and the device runs {}", device.system);
  }
  const std::string_view example =
      endpoint.scheme == Endpoint::Scheme::kAdb ? "adb://SERIAL/FOLDER" : "ssh://HOST/FOLDER";
  if (!device.has_usable_folder) {
    ThrowDevice("the agent's folder on the device cannot be written; name another, as in {}",
                example);
  }
  if (!StartBestAgent(stream, endpoint, device, control)) {
    ThrowDevice(
        "the agent does not start on the device; if its folder forbids running programs, name "
        "another, as in {}",
        example);
  }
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
    StartAgent(stream, endpoint, control);
  } catch (const Error& error) {
    throw transport.command->Explain(error);
  }
  return transport;
}

}  // namespace lamina::remote
