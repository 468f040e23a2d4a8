#pragma once

#include <optional>
#include <span>

#include "program/program.h"

namespace lamina {

// Data for an input where random data would be invalid or unlike any real input: masks of ones,
// state of zeros, positions that count, lengths within their sequence, a sample rate, and a scalar
// that the model tests for. Nothing for other inputs. `shapes` are those of all the inputs.
std::optional<Tensor> UsualValue(const ProgramDef& program, int input,
                                 std::span<const Shape> shapes);

}  // namespace lamina
