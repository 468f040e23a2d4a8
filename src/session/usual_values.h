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

// The declared shape of the elements, if the tensor is the values or the shapes of a sequence that
// the model is given. Elements of any rank count as vectors.
std::optional<Shape> ElementOfSequenceInput(const ProgramDef& program, TensorId tensor);

}  // namespace lamina
