#pragma once

#include "ops/operands.h"

// What the definitions of network layers share, beyond ops/operands.h.
namespace lamina {

// Input 0 is floating-point, and every input in `others` has its type. Returns that type.
DType RequireFloats(const Operation& op, InputSet others = InputSet::All());
// Every input is float32, as in the fused operators.
void RequireFloat32s(const Operation& op);

// The input's shape, which must have this rank, with unknown dimensions if even its rank is.
Shape ShapeOfRank(const Operation& op, int input, int rank);

// An integer attribute that counts something, and so is at least 1. A fallback of 0 makes it
// required.
int64_t CountAttribute(const Operation& op, std::string_view name, int64_t fallback);

// The element of `operand` that broadcasts to element `index` of `full`.
int64_t BroadcastSource(const Shape& operand, const Shape& full, int64_t index);

// Sets one element of an output, if it was asked for.
void WriteOutput(const Operation& op, int output, int64_t index, double value);

}  // namespace lamina
