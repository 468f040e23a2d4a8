#pragma once

// What the opaque handles of the C API point to.

#include <memory>
#include <vector>

#include "capi/instance.h"
#include "lamina/c_api.h"
#include "lamina/operators.h"

// NOLINTBEGIN(readability-identifier-naming): the C API's names.
struct lamina_program {
  std::shared_ptr<const lamina::VerifiedProgram> verified;
};

struct lamina_instance : lamina::capi::Instance {
  using Instance::Instance;
};

struct lamina_registry {
  std::vector<std::shared_ptr<const lamina::OpDef>> operators;
};

struct lamina_call {
  const lamina::OperatorCall& node;
};
// NOLINTEND(readability-identifier-naming)
