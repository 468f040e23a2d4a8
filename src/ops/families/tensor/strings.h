#pragma once

#include "ops/op.h"

// The cases of Equal and Cast that have strings.
namespace lamina {

void CompareStrings(const Operation& op);
void CastStrings(const TensorView& from, const TensorView& to);  // Exactly one of them has strings.

}  // namespace lamina
