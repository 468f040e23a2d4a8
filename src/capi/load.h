#pragma once

#include <memory>
#include <span>

#include "program/verify/verify.h"

namespace lamina::capi {

using UsersOperators = std::span<const std::shared_ptr<const OpDef>>;

// Throws, naming all that is missing, unless this runtime and `users_operators` can run it.
std::shared_ptr<const VerifiedProgram> LoadImage(const SharedBytes& image,
                                                 UsersOperators users_operators);

}  // namespace lamina::capi
