// Apart from the other socket calls, since a static agent cannot link the resolver.

#include <netdb.h>

#include <algorithm>
#include <memory>

#include "platform/io/socket_address.h"

namespace lamina::platform {

HostLookup LookUpHost(const std::string& host, uint16_t port) {
  const addrinfo wanted{.ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  const int code = getaddrinfo(host.c_str(), std::to_string(port).c_str(), &wanted, &first);
  if (code != 0) return {.failure = gai_strerror(code)};
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first, freeaddrinfo);
  HostLookup lookup;
  for (const addrinfo* found = first; found != nullptr; found = found->ai_next) {
    NativeAddress native{};
    std::memcpy(&native, found->ai_addr, std::min<size_t>(found->ai_addrlen, sizeof(native)));
    lookup.addresses.push_back(FromNative(native));
  }
  return lookup;
}

}  // namespace lamina::platform
