#pragma once

// How the memory, inspect and compare reports speak of a program's calls and tensors.

#include <string>
#include <vector>

#include "measure/call_names.h"

namespace lamina {

DeviceKind DeviceOfCall(const Call& call);

// The shape of the call's first output in the ONNX layout, or "" if it has none.
std::string OutputShapeText(const ProgramDef& program, const Call& call);

// TerminalText for each line, which leaves the line breaks. The result ends with one.
std::string TerminalLines(std::string_view text);

// The positions of the `top` largest keys, largest first; or with `top` 0, all in their order.
std::vector<size_t> TopPositions(const std::vector<double>& keys, int top);

}  // namespace lamina
