#pragma once

#include <optional>

#include "ops/operands.h"

// What an operation's attributes and shape inputs come to, whichever opset spelled them. Compiler
// passes and tuned kernels read them here, so that they cannot disagree with the definitions.
// Each gives nothing while a rank or a value that it needs is unknown.
namespace lamina {

// For every Reduce operator.
std::optional<AxisMask> ReadReducedAxes(const Operation& op);

std::optional<IntList> ReadTransposePermutation(const Operation& op);

// Output position i of each axis is input position starts + i * steps. The input must be static.
struct SliceGeometry {
  Shape starts;
  Shape steps;
  Shape lengths;
};
SliceGeometry ReadSliceGeometry(const Operation& op);

// What Pad adds to each axis of its input. Negative amounts crop.
struct PadAmounts {
  Shape before;
  Shape after;
};
std::optional<PadAmounts> ReadPadAmounts(const Operation& op);

}  // namespace lamina
