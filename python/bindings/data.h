#pragma once

#include <nanobind/nanobind.h>

namespace lamina::python {

// Reading images, sounds and arrays.
void BindData(nanobind::module_& core);

}  // namespace lamina::python
