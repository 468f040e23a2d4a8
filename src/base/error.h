#pragma once

#include "base/format.h"
#include "lamina/error.h"

namespace lamina {

// Out of line, so that a check costs its caller little code.
[[noreturn]] void ThrowFormatted(ErrorKind kind, fmt::string_view format, fmt::format_args args);

template <typename... Args>
[[noreturn]] void ThrowInvalid(fmt::format_string<const Args&...> format, const Args&... args) {
  ThrowFormatted(ErrorKind::kInvalid, format, fmt::make_format_args(args...));
}

template <typename... Args>
[[noreturn]] void ThrowUnsupported(fmt::format_string<const Args&...> format, const Args&... args) {
  ThrowFormatted(ErrorKind::kUnsupported, format, fmt::make_format_args(args...));
}

template <typename... Args>
[[noreturn]] void ThrowOverLimit(fmt::format_string<const Args&...> format, const Args&... args) {
  ThrowFormatted(ErrorKind::kOverLimit, format, fmt::make_format_args(args...));
}

template <typename... Args>
[[noreturn]] void ThrowDevice(fmt::format_string<const Args&...> format, const Args&... args) {
  ThrowFormatted(ErrorKind::kDevice, format, fmt::make_format_args(args...));
}

// Throws `error` again as "context: message", keeping its kind.
[[noreturn]] void RethrowWithContext(const Error& error, std::string_view context);

// The text for the current errno.
std::string SystemErrorText();

}  // namespace lamina
