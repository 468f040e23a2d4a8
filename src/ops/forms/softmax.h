#pragma once

#include <span>

#include "ops/iteration.h"
#include "ops/op.h"

namespace lamina {

// The lines that Softmax, LogSoftmax, Hardmax or LpNormalization works along, by the rule of the
// operation's opset. The input's shape must be static.
AxisSplit SoftmaxLines(const Operation& op);

void SoftmaxInPlace(std::span<double> line);
// The same, but a query that may see no key gets weights of zero, and not NaN.
void SoftmaxOfVisibleKeys(std::span<double> line);

}  // namespace lamina
