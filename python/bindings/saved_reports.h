#pragma once

#include <nanobind/nanobind.h>

namespace lamina::python {

// Loading, saving and combining reports. Report itself must be bound first.
void BindSavedReports(nanobind::module_& core);

}  // namespace lamina::python
