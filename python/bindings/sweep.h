#pragma once

#include "interpreter.h"

namespace lamina::python {

// What lamina._sweep needs besides the package's own API.
void BindSweepSupport(nb::module_& core);

}  // namespace lamina::python
