#pragma once

#include <stdexcept>
#include <string>

namespace lamina {

enum class ErrorKind {
  kInvalid,      // The input breaks its format's rules, or the call is wrong.
  kUnsupported,  // The input is valid, but Lamina cannot handle it.
  kOverLimit,    // A documented limit, the machine's memory or a budget is exceeded.
  kDevice,       // A device or connection failed, or time ran out.
};

// The one exception that Lamina throws. Its message names the cause and is fit to show to users.
class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}

  ErrorKind kind() const { return kind_; }

 private:
  ErrorKind kind_;
};

// No plan fits the memory budget that the caller set.
class BudgetError : public Error {
 public:
  explicit BudgetError(const std::string& message) : Error(ErrorKind::kOverLimit, message) {}
};

}  // namespace lamina
