#pragma once

// The rows of the option table, as Python's keyword arguments.

#include "interpreter.h"
#include "lamina/compiler.h"

namespace lamina::python {

// For each row: its kind, name, default and help.
nb::list DescribeOptions();

// None leaves an option at its default. Raises TypeError for an unknown name or a wrong type.
template <typename Options>
Options OptionsFrom(const nb::dict& keywords);

// From now on, messages name options as Python code would.
void SpellOptionsAsKeywords();

}  // namespace lamina::python
