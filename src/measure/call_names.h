#pragma once

// What reports call a program's calls.

#include <string>
#include <vector>

#include "lamina/report_data.h"
#include "program/program.h"

namespace lamina {

// The name of the whole model among its functions.
inline constexpr std::string_view kWholeModelName = "__main__";

// Each call's row name, with a number added where that is needed to tell them apart.
std::vector<std::string> DistinctCallNames(const ProgramDef& program);

// The variant's id; "alias" or "view" if no kernel runs; or for control flow, the operator.
std::string KernelLabel(const Call& call, bool is_alias);

std::vector<AbsentLayer> AbsentLayers(const ProgramDef& program);

}  // namespace lamina
