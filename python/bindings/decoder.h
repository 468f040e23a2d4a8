#pragma once

#include "interpreter.h"

namespace lamina::python {

void BindDecoder(nb::module_& core);

}  // namespace lamina::python
