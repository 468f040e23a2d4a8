#include "base/options/option_spelling.h"
#include "platform/io/sockets.h"
#include "platform/process/processes.h"
#include "remote/address.h"
#include "remote/agent/agent.h"
#include "remote/agent/child_process.h"

namespace lamina::remote {
namespace {

// Further clients wait in the system's backlog.
constexpr int kMaxConnections = 64;

using platform::SocketAddress;

// Names are not looked up: a static agent has no resolver, and a name could lead off the machine.
SocketAddress ParseListenAddress(const std::string& text) {
  const bool only_port = text.find_first_not_of("0123456789") == std::string::npos;
  HostAndPort parsed = ParseHostAndPort(only_port ? ":" + text : text);
  if (parsed.host.empty() || parsed.host == "localhost") parsed.host = "127.0.0.1";
  const auto port = static_cast<uint16_t>(parsed.port.value_or(kDefaultPort));
  if (const auto address = platform::ParseNumericAddress(parsed.host, port)) return *address;
  ThrowInvalid("cannot listen on '{}': give a numeric address, such as 0.0.0.0:{}", parsed.host,
               kDefaultPort);
}

// Sets the port in `address`, if the system was left to choose it.
Descriptor OpenListeningSocket(SocketAddress& address) {
  platform::Result<Descriptor> listener = platform::ListenOn(address);
  if (listener.error) {
    ThrowDevice("cannot listen on {}: {}", address.ToString(), listener.error.message());
  }
  return std::move(listener.value);
}

// Gives null for a peer that hangs up without a word.
std::unique_ptr<Stream> Authenticate(Descriptor socket, const Digest& key,
                                     const AgentOptions& options) {
  const Stopwatch elapsed;
  const Patience patience{0, [&] { CheckHandshakeTime(elapsed, options); }};
  WaitFor(socket.get(), Direction::kRead, patience);
  const std::optional<char> first = platform::PeekByte(socket);
  if (!first) return nullptr;
  if (first == FrameHeader::kMagic[0]) {
    Channel plain(std::make_unique<Stream>(std::move(socket)), kMaxRequestBytes);
    plain.Send(Failure{ErrorKind::kDevice,
                       "the agent needs its key: give it with " + SpellOption("key_file"), false,
                       true, true});
    plain.stream().FinishWriting();
    ThrowDevice("it has no key");
  }
  std::unique_ptr<Stream> stream = StartTls(std::move(socket), TlsRole::kAgent, key, patience);
  stream->patience = {};
  return stream;
}

void ServeTcpClient(Descriptor socket, const std::string& peer, AgentOptions options) {
  options.log = [peer, log = options.log](std::string_view text) {
    log(fmt::format("client {}: {}", peer, text));
  };
  try {
    platform::ConfigureTcpSocket(socket);
    std::unique_ptr<Stream> stream = options.key
                                         ? Authenticate(std::move(socket), *options.key, options)
                                         : std::make_unique<Stream>(std::move(socket));
    if (stream != nullptr) ServeConnection(std::move(stream), options);
  } catch (const std::exception& error) {
    options.log(error.what());
  }
}

}  // namespace

void Listen(const std::string& address, const AgentOptions& options) {
  SocketAddress local = ParseListenAddress(address);
  if (!local.IsLoopback() && !options.key) {
    ThrowInvalid(
        "listening on {}, which is not a loopback address, needs a key: make one with `lamina "
        "keygen FILE`, and give both ends {}",
        local.ToString(), SpellOption("key_file", "FILE"));
  }
  Descriptor listener = OpenListeningSocket(local);
  options.log(fmt::format("listening on {}", local.ToString()));
  // A child's end interrupts the wait for clients, and nothing else.
  constexpr auto kChildEnded = platform::Signal::kChildEnded;
  platform::HandleSignal(
      kChildEnded, [](int) {}, platform::WaitingCall::kFails);
  platform::BlockSignal(kChildEnded);
  int connections = 0;
  while (true) {
    connections -= platform::ReapEndedChildren();
    const int watched = connections < kMaxConnections ? listener.get() : -1;
    if (!platform::WaitForInputOrSignal(watched, kChildEnded)) continue;
    SocketAddress peer;
    Descriptor client = platform::Accept(listener, peer).value;
    if (!client.is_open()) continue;
    try {
      ForkBoundChild([&] {
        listener = Descriptor();
        ServeTcpClient(std::move(client), peer.ToString(), options);
      });
      ++connections;
    } catch (const Error& error) {
      options.log(error.what());
    }
  }
}

}  // namespace lamina::remote
