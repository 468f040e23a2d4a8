#pragma once

#include <string>

#include "base/function_ref.h"
#include "lamina/error.h"

namespace lamina {

// The message that `action` throws, or "no error".
inline std::string ErrorOf(FunctionRef<void()> action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

}  // namespace lamina
