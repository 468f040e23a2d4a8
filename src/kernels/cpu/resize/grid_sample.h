#pragma once

#include "kernels/variant.h"

// GridSample, bilinear over two axes, with zeros or the border outside the image.
namespace lamina::cpu {

bool SamplesBilinearly(const Operation& op);
bool SamplesAnotherWay(const Operation& op);
std::unique_ptr<Kernel> PrepareGridSample(const Operation& op, const PrepareOptions& options);

}  // namespace lamina::cpu
