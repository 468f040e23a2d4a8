#include "base/error.h"

#include <cerrno>
#include <system_error>

namespace lamina {

void ThrowFormatted(ErrorKind kind, fmt::string_view format, fmt::format_args args) {
  throw Error(kind, fmt::vformat(format, args));
}

void RethrowWithContext(const Error& error, std::string_view context) {
  const std::string message = fmt::format("{}: {}", context, error.what());
  if (dynamic_cast<const BudgetError*>(&error) != nullptr) throw BudgetError(message);
  throw Error(error.kind(), message);
}

std::string SystemErrorText() { return std::generic_category().message(errno); }

}  // namespace lamina
