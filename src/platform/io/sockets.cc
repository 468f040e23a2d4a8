#include "platform/io/sockets.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>

#include "platform/io/socket_address.h"

namespace lamina::platform {
namespace {

Result<Descriptor> OpenTcpSocket(const NativeAddress& address) {
  return Opened(socket(address.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
}

int SetSocketOption(const Descriptor& socket, int level, int option, int value) {
  return setsockopt(socket.get(), level, option, &value, sizeof(value));
}

}  // namespace

bool SocketAddress::IsLoopback() const {
  return is_ipv6 ? std::memcmp(host.data(), &in6addr_loopback, host.size()) == 0
                 : host[0] == IN_LOOPBACKNET;
}

std::string SocketAddress::ToString() const {
  std::array<char, INET6_ADDRSTRLEN> digits{};
  inet_ntop(is_ipv6 ? AF_INET6 : AF_INET, host.data(), digits.data(), digits.size());
  const std::string text = digits.data();
  return (is_ipv6 ? "[" + text + "]" : text) + ":" + std::to_string(port);
}

std::optional<SocketAddress> ParseNumericAddress(const std::string& host, uint16_t port) {
  SocketAddress address{.is_ipv6 = host.find(':') != std::string::npos, .port = port};
  if (inet_pton(address.is_ipv6 ? AF_INET6 : AF_INET, host.c_str(), address.host.data()) != 1) {
    return std::nullopt;
  }
  return address;
}

Result<std::pair<Descriptor, Descriptor>> MakeSocketPair() {
  std::array<int, 2> ends = {-1, -1};
  const std::error_code error =
      ErrorUnlessZero(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()));
  return {{Descriptor(ends[0]), Descriptor(ends[1])}, error};
}

Result<Descriptor> ListenOn(SocketAddress& address) {
  NativeAddress native = ToNative(address);
  Result<Descriptor> listener = OpenTcpSocket(native);
  if (listener.error) return listener;
  const int number = listener.value.get();
  socklen_t size = native.size();
  if (SetSocketOption(listener.value, SOL_SOCKET, SO_REUSEADDR, 1) != 0 ||
      bind(number, &native.any, size) != 0 || listen(number, SOMAXCONN) != 0 ||
      getsockname(number, &native.any, &size) != 0) {
    return {Descriptor(), LastError()};
  }
  address = FromNative(native);
  return listener;
}

Result<Descriptor> Accept(const Descriptor& listener, SocketAddress& peer) {
  NativeAddress native{};
  socklen_t size = sizeof(native);
  Result<Descriptor> client = Opened(accept4(listener.get(), &native.any, &size, SOCK_CLOEXEC));
  peer = FromNative(native);
  return client;
}

Result<Descriptor> StartConnecting(const SocketAddress& address) {
  const NativeAddress native = ToNative(address);
  Result<Descriptor> socket = OpenTcpSocket(native);
  if (!socket.error && connect(socket.value.get(), &native.any, native.size()) != 0 &&
      errno != EINPROGRESS) {
    return {Descriptor(), LastError()};
  }
  return socket;
}

std::error_code ConnectionError(const Descriptor& socket) {
  int cause = 0;
  socklen_t size = sizeof(cause);
  getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &cause, &size);
  return {cause, std::generic_category()};
}

void ConfigureTcpSocket(const Descriptor& socket) {
  SetSocketOption(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  SetSocketOption(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
  SetSocketOption(socket, IPPROTO_TCP, TCP_KEEPIDLE, 60);
  SetSocketOption(socket, IPPROTO_TCP, TCP_KEEPINTVL, 10);
}

Result<size_t> SendSome(int socket, std::span<const std::byte> bytes) {
  const ssize_t count = send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL);
  if (count < 0) return {0, LastError()};
  return {static_cast<size_t>(count)};
}

std::optional<char> PeekByte(const Descriptor& socket) {
  char byte = 0;
  if (recv(socket.get(), &byte, 1, MSG_PEEK) <= 0) return std::nullopt;
  return byte;
}

std::error_code EndOutput(int socket) { return ErrorUnlessZero(shutdown(socket, SHUT_WR)); }

}  // namespace lamina::platform
