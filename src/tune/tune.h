#pragma once

// Choosing kernels by timing them where they will run.

#include "compiler/compile.h"

namespace lamina {

struct Tuning {
  // For CompileOptions::measured_times. Empty unless they make the whole program faster.
  MeasuredTimes times;
  std::string summary;  // For the user.
};

// Times every candidate of the calls that have several, and then the program that those times give
// against the untuned one. Both meet the budgets. What the cache has is not measured again.
Tuning Tune(const LoweredProgram& lowered, const CompileOptions& options, const Machine& machine,
            const Control& control);

}  // namespace lamina
