#include "remote/client/transport.h"

#include <algorithm>

#include "base/error.h"
#include "platform/io/sockets.h"
#include "remote/client/launch.h"

namespace lamina::remote {
namespace {

bool IsPlainCharacter(char c) {
  return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') ||
         std::string_view("._-:%@").find(c) != std::string_view::npos;
}

void CheckPlainWord(std::string_view word, std::string_view what) {
  if (word.empty()) ThrowInvalid("the {} is missing", what);
  if (word[0] == '-' || !std::all_of(word.begin(), word.end(), IsPlainCharacter)) {
    ThrowInvalid("the {} may hold only letters, digits and ._-:%@, and cannot start with -", what);
  }
}

// Takes the path off the end of `text`.
std::string TakeFolder(std::string_view& text) {
  const std::string_view folder = text.substr(std::min(text.find('/'), text.size()));
  text.remove_suffix(folder.size());
  if (!std::all_of(folder.begin(), folder.end(),
                   [](char c) { return c == '/' || IsPlainCharacter(c); })) {
    ThrowInvalid("the folder may hold only letters, digits and /._-:%@");
  }
  return std::string(folder);
}

void ReadHostAndPort(std::string_view text, Endpoint& endpoint) {
  HostAndPort parsed = ParseHostAndPort(text);
  CheckPlainWord(parsed.host, "host");
  if (parsed.port == 0) ThrowInvalid("the port cannot be 0");
  endpoint.host = std::move(parsed.host);
  endpoint.port = parsed.port;
}

void ReadEndpoint(std::string_view text, Endpoint& endpoint) {
  const auto take = [&text](std::string_view prefix) {
    if (!text.starts_with(prefix)) return false;
    text.remove_prefix(prefix.size());
    if (prefix.ends_with('/') && text.ends_with('/')) text.remove_suffix(1);
    return true;
  };
  if (take("tcp://")) {
    ReadHostAndPort(text, endpoint);
  } else if (take("ssh://")) {
    endpoint.scheme = Endpoint::Scheme::kSsh;
    endpoint.folder = TakeFolder(text);
    const size_t at = text.rfind('@');
    if (at != std::string_view::npos) {
      endpoint.user = text.substr(0, at);
      CheckPlainWord(endpoint.user, "user");
      text.remove_prefix(at + 1);
    }
    ReadHostAndPort(text, endpoint);
  } else if (take("adb://")) {
    endpoint.scheme = Endpoint::Scheme::kAdb;
    endpoint.folder = TakeFolder(text);
    endpoint.host = text;
    if (!text.empty()) CheckPlainWord(text, "serial number");
  } else if (take("exec:")) {
    endpoint.scheme = Endpoint::Scheme::kExec;
    endpoint.host = text;
    if (text.empty()) ThrowInvalid("the command is missing");
  } else {
    ThrowInvalid("use tcp://HOST:PORT, ssh://[USER@]HOST[:PORT], adb://[SERIAL] or exec:COMMAND");
  }
}

platform::Result<Descriptor> TryToConnect(const platform::SocketAddress& address,
                                          const Patience& patience) {
  platform::Result<Descriptor> socket = platform::StartConnecting(address);
  if (socket.error) return socket;
  WaitFor(socket.value.get(), Direction::kWrite, patience);
  socket.error = platform::ConnectionError(socket.value);
  return socket;
}

Descriptor ConnectTcp(const Endpoint& endpoint, const Patience& patience) {
  const platform::HostLookup host =
      platform::LookUpHost(endpoint.host, endpoint.port.value_or(kDefaultPort));
  if (host.addresses.empty()) ThrowDevice("cannot find the host: {}", host.failure);
  platform::Result<Descriptor> socket;
  for (const platform::SocketAddress& address : host.addresses) {
    socket = TryToConnect(address, patience);
    if (socket.error) continue;
    platform::ConfigureTcpSocket(socket.value);
    return std::move(socket.value);
  }
  ThrowDevice("cannot connect: {}; is lamina-agent listening there?", socket.error.message());
}

}  // namespace

Endpoint ParseEndpoint(const std::string& address) {
  Endpoint endpoint{address};
  try {
    if (address.find('\0') != std::string::npos) ThrowInvalid("it holds a null character");
    ReadEndpoint(address, endpoint);
  } catch (const Error& error) {
    RethrowWithContext(error, fmt::format("'{}' is not the address of an agent", address));
  }
  return endpoint;
}

Patience PatienceFor(const Control& control) {
  constexpr double kShortestSeconds = 3;
  constexpr double kLongestSeconds = 30;
  Patience patience{kLongestSeconds};
  if (control.timeout_seconds > 0) {
    patience.silence_seconds =
        std::clamp(control.timeout_seconds, kShortestSeconds, kLongestSeconds);
  }
  if (control.interrupted) {
    patience.check = [interrupted = control.interrupted, since = Stopwatch()]() mutable {
      if (since.seconds() < 0.05) return;
      since = {};
      if (interrupted()) ThrowDevice("interrupted");
    };
  }
  return patience;
}

Transport OpenTransport(const Endpoint& endpoint, const Control& control) {
  const Patience patience = PatienceFor(control);
  Transport transport;
  if (endpoint.scheme == Endpoint::Scheme::kTcp) {
    Descriptor socket = ConnectTcp(endpoint, patience);
    transport.stream = endpoint.key
                           ? StartTls(std::move(socket), TlsRole::kClient, *endpoint.key, patience)
                           : std::make_unique<Stream>(std::move(socket));
  } else if (endpoint.scheme == Endpoint::Scheme::kExec) {
    transport.command = std::make_unique<Command>(
        std::vector<std::string>{"/bin/sh", "-c", endpoint.host}, transport.stream);
  } else {
    transport = LaunchAgent(endpoint, control);
  }
  transport.stream->patience = patience;
  return transport;
}

}  // namespace lamina::remote
