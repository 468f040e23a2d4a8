#include "remote/address.h"

#include <algorithm>
#include <charconv>
#include <cstdint>

#include "base/error.h"

namespace lamina::remote {

HostAndPort ParseHostAndPort(std::string_view text) {
  const bool bracketed = text.starts_with('[');
  const size_t host_end = std::min(text.find(bracketed ? ']' : ':'), text.size());
  if (bracketed && host_end == text.size()) ThrowInvalid("'{}' lacks a closing bracket", text);
  HostAndPort address{std::string(text.substr(0, host_end).substr(bracketed ? 1 : 0))};
  const std::string_view rest = text.substr(host_end + (bracketed ? 1 : 0));
  if (rest.empty()) return address;
  uint16_t port = 0;
  const char* end = rest.data() + rest.size();
  const std::from_chars_result parsed = std::from_chars(rest.data() + 1, end, port);
  if (rest[0] != ':' || parsed.ec != std::errc() || parsed.ptr != end) {
    ThrowInvalid("'{}' is not HOST:PORT with a port up to 65535; write IPv6 as [::1]:{}", text,
                 kDefaultPort);
  }
  address.port = port;
  return address;
}

}  // namespace lamina::remote
