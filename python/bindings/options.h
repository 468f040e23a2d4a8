#pragma once

// The rows of the option table, as Python's keyword arguments.

#include "interpreter.h"
#include "lamina/compiler.h"
#include "lamina/runtime.h"

namespace lamina::python {

// For each row: its kind, name, default and help.
nb::list DescribeOptions();

// None leaves an option at its default. Raises TypeError for an unknown name or a wrong type.
template <typename Options>
Options OptionsFrom(const nb::dict& keywords);

// From now on, messages name options as Python code would.
void SpellOptionsAsKeywords();

// The same for where a program is built for, or runs.
template <typename Options>
Options OptionsOn(const Machine& machine, const nb::dict& keywords) {
  auto options = OptionsFrom<Options>(keywords);
  options.machine = machine;
  return options;
}

}  // namespace lamina::python
