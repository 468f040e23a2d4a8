#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace lamina::remote {

inline constexpr int kDefaultPort = 9090;

struct HostAndPort {
  std::string host;  // An IPv6 address has lost its brackets.
  std::optional<int> port;
};

// Reads HOST, HOST:PORT, [IPV6] or [IPV6]:PORT. The host may be empty.
HostAndPort ParseHostAndPort(std::string_view text);

}  // namespace lamina::remote
