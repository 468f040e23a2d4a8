#pragma once

// How the memory, inspect and compare reports speak of a program's calls and tensors.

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

DeviceKind DeviceOfCall(const Call& call);

// The shape of the call's first output in the ONNX layout, or "" if it has none.
std::string OutputShapeText(const ProgramDef& program, const Call& call);

std::vector<AbsentLayer> AbsentLayers(const ProgramDef& program);

// TerminalText for each line, which leaves the line breaks. The result ends with one.
std::string TerminalLines(std::string_view text);

// The positions of the `top` largest keys, largest first; or with `top` 0, all in their order.
std::vector<size_t> TopPositions(const std::vector<double>& keys, int top);

}  // namespace lamina
