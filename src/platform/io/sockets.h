#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "platform/io/descriptor.h"

namespace lamina::platform {

// An IPv4 or IPv6 address with a port.
struct SocketAddress {
  bool is_ipv6 = false;
  std::array<uint8_t, 16> host{};  // IPv4 takes the first four.
  uint16_t port = 0;
  uint32_t scope = 0;  // The interface of a link-local IPv6 address.

  bool IsLoopback() const;
  std::string ToString() const;  // "127.0.0.1:9090" or "[::1]:9090".
};

// Looks nothing up.
std::optional<SocketAddress> ParseNumericAddress(const std::string& host, uint16_t port);

Result<std::pair<Descriptor, Descriptor>> MakeSocketPair();

// A non-blocking TCP socket. Sets the port in `address`, if the system was left to choose it.
Result<Descriptor> ListenOn(SocketAddress& address);
Result<Descriptor> Accept(const Descriptor& listener, SocketAddress& peer);

// A non-blocking TCP socket. Once it is ready for writing, ConnectionError tells how that went.
Result<Descriptor> StartConnecting(const SocketAddress& address);
std::error_code ConnectionError(const Descriptor& socket);

// Sends small messages at once, and notices within minutes that an idle peer has gone.
void ConfigureTcpSocket(const Descriptor& socket);

// Like WriteSome, but a closed connection raises no signal.
Result<size_t> SendSome(int socket, std::span<const std::byte> bytes);
// The next byte, which stays to be read; nothing at the end.
std::optional<char> PeekByte(const Descriptor& socket);
// Tells the peer that nothing more will come. Fails for anything but a socket.
std::error_code EndOutput(int socket);

// The addresses of a host, or why there are none.
struct HostLookup {
  std::vector<SocketAddress> addresses;
  std::string failure;
};
HostLookup LookUpHost(const std::string& host, uint16_t port);

}  // namespace lamina::platform
