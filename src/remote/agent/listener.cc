#include <arpa/inet.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>

#include "base/option_spelling.h"
#include "remote/address.h"
#include "remote/agent/agent.h"
#include "remote/agent/child_process.h"

namespace lamina::remote {
namespace {

// Further clients wait in the system's backlog.
constexpr int kMaxConnections = 64;

union SocketAddress {
  sockaddr any;
  sockaddr_in v4;
  sockaddr_in6 v6;
};

// Names are not looked up: a static agent has no resolver, and a name could lead off the machine.
SocketAddress ParseListenAddress(const std::string& text) {
  const bool only_port = text.find_first_not_of("0123456789") == std::string::npos;
  HostAndPort parsed = ParseHostAndPort(only_port ? ":" + text : text);
  if (parsed.host.empty() || parsed.host == "localhost") parsed.host = "127.0.0.1";
  const uint16_t port = htons(parsed.port.value_or(kDefaultPort));
  SocketAddress address{.v4 = {AF_INET, port}};
  if (inet_pton(AF_INET, parsed.host.c_str(), &address.v4.sin_addr) == 1) return address;
  address.v6 = {AF_INET6, port};
  if (inet_pton(AF_INET6, parsed.host.c_str(), &address.v6.sin6_addr) == 1) return address;
  ThrowInvalid("cannot listen on '{}': give a numeric address, such as 0.0.0.0:{}", parsed.host,
               kDefaultPort);
}

bool IsLoopback(const SocketAddress& address) {
  if (address.any.sa_family == AF_INET6) return IN6_IS_ADDR_LOOPBACK(&address.v6.sin6_addr);
  return ntohl(address.v4.sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
}

std::string AddressText(const SocketAddress& address) {
  std::array<char, INET6_ADDRSTRLEN> host{};
  if (address.any.sa_family == AF_INET6) {
    inet_ntop(AF_INET6, &address.v6.sin6_addr, host.data(), host.size());
    return fmt::format("[{}]:{}", host.data(), ntohs(address.v6.sin6_port));
  }
  inet_ntop(AF_INET, &address.v4.sin_addr, host.data(), host.size());
  return fmt::format("{}:{}", host.data(), ntohs(address.v4.sin_port));
}

// Sets the port in `address`, if the system was left to choose it.
Descriptor OpenListeningSocket(SocketAddress& address) {
  Descriptor listener(socket(address.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  socklen_t size = address.any.sa_family == AF_INET6 ? sizeof(address.v6) : sizeof(address.v4);
  const int yes = 1;
  if (!listener.is_open() ||
      setsockopt(listener.get(), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof(yes)) != 0 ||
      bind(listener.get(), &address.any, size) != 0 || listen(listener.get(), SOMAXCONN) != 0 ||
      getsockname(listener.get(), &address.any, &size) != 0) {
    const std::string cause = SystemErrorText();
    ThrowDevice("cannot listen on {}: {}", AddressText(address), cause);
  }
  return listener;
}

// Gives null for a peer that hangs up without a word.
std::unique_ptr<Stream> Authenticate(Descriptor socket, const Digest& key,
                                     const AgentOptions& options) {
  const Stopwatch elapsed;
  const Patience patience{0, [&] { CheckHandshakeTime(elapsed, options); }};
  WaitFor(socket.get(), POLLIN, patience);
  char first = 0;
  if (recv(socket.get(), &first, 1, MSG_PEEK) <= 0) return nullptr;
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
    ConfigureTcpSocket(socket.get());
    std::unique_ptr<Stream> stream = options.key
                                         ? Authenticate(std::move(socket), *options.key, options)
                                         : std::make_unique<Stream>(std::move(socket));
    if (stream != nullptr) ServeConnection(std::move(stream), options);
  } catch (const std::exception& error) {
    options.log(error.what());
  }
}

// Makes a child's end interrupt ppoll, and nothing else. Gives the mask for ppoll.
sigset_t WatchChildren() {
  struct sigaction action {};
  action.sa_handler = [](int) {};
  sigaction(SIGCHLD, &action, nullptr);
  sigset_t child_ended;
  sigset_t waiting_mask;
  sigemptyset(&child_ended);
  sigaddset(&child_ended, SIGCHLD);
  sigprocmask(SIG_BLOCK, &child_ended, &waiting_mask);
  sigdelset(&waiting_mask, SIGCHLD);
  return waiting_mask;
}

}  // namespace

void Listen(const std::string& address, const AgentOptions& options) {
  SocketAddress local = ParseListenAddress(address);
  if (!IsLoopback(local) && !options.key) {
    ThrowInvalid(
        "listening on {}, which is not a loopback address, needs a key: make one with `lamina "
        "keygen FILE`, and give both ends {}",
        AddressText(local), SpellOption("key_file", "FILE"));
  }
  Descriptor listener = OpenListeningSocket(local);
  options.log(fmt::format("listening on {}", AddressText(local)));
  const sigset_t waiting_mask = WatchChildren();
  int connections = 0;
  while (true) {
    while (waitpid(-1, nullptr, WNOHANG) > 0) --connections;
    pollfd request{connections < kMaxConnections ? listener.get() : -1, POLLIN, 0};
    if (ppoll(&request, 1, nullptr, &waiting_mask) <= 0) continue;
    SocketAddress peer{};
    socklen_t size = sizeof(peer);
    Descriptor client(accept4(listener.get(), &peer.any, &size, SOCK_CLOEXEC));
    if (!client.is_open()) continue;
    try {
      ForkBoundChild([&] {
        listener = Descriptor();
        ServeTcpClient(std::move(client), AddressText(peer), options);
      });
      ++connections;
    } catch (const Error& error) {
      options.log(error.what());
    }
  }
}

}  // namespace lamina::remote
