#pragma once

#include <optional>
#include <span>

#include "program/program.h"

namespace lamina {

// Data for an input that a layer would refuse at random: lengths that add up to the axis that they
// split, and categories that an encoder knows. `shapes` are those of all the inputs.
std::optional<Tensor> AcceptedValue(const ProgramDef& program, int input,
                                    std::span<const Shape> shapes);

}  // namespace lamina
