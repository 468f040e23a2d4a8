#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include <cstring>

#include "platform/io/sockets.h"

namespace lamina::platform {

// A SocketAddress in the form that system calls take and give.
union NativeAddress {
  sockaddr_in6 v6;
  sockaddr_in v4;
  sockaddr any;

  socklen_t size() const { return any.sa_family == AF_INET6 ? sizeof(v6) : sizeof(v4); }
};

inline NativeAddress ToNative(const SocketAddress& address) {
  NativeAddress native{};
  if (address.is_ipv6) {
    native.v6 = {AF_INET6, htons(address.port)};
    native.v6.sin6_scope_id = address.scope;
    std::memcpy(&native.v6.sin6_addr, address.host.data(), sizeof(in6_addr));
  } else {
    native.v4 = {AF_INET, htons(address.port)};
    std::memcpy(&native.v4.sin_addr, address.host.data(), sizeof(in_addr));
  }
  return native;
}

inline SocketAddress FromNative(const NativeAddress& native) {
  SocketAddress address{.is_ipv6 = native.any.sa_family == AF_INET6};
  if (address.is_ipv6) {
    address.port = ntohs(native.v6.sin6_port);
    address.scope = native.v6.sin6_scope_id;
    std::memcpy(address.host.data(), &native.v6.sin6_addr, sizeof(in6_addr));
  } else {
    address.port = ntohs(native.v4.sin_port);
    std::memcpy(address.host.data(), &native.v4.sin_addr, sizeof(in_addr));
  }
  return address;
}

}  // namespace lamina::platform
