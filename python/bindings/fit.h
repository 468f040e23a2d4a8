#pragma once

#include <nanobind/nanobind.h>

namespace lamina::python {

void BindFit(nanobind::module_& core);

}  // namespace lamina::python
