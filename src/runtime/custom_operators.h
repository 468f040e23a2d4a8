#pragma once

#include "lamina/operators.h"
#include "ops/op.h"

namespace lamina {

// Whether it has a domain, and one that is not Lamina's.
bool IsUsersOperatorName(std::string_view name);

// Presents a user's operator as an OpDef, so that nothing else need know the difference.
std::shared_ptr<const OpDef> MakeUsersOperator(CustomOperator op);

}  // namespace lamina
