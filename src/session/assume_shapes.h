#pragma once

#include <vector>

#include "base/function_ref.h"
#include "session/program_impl.h"

namespace lamina {

// Finds shapes for the `open` inputs with which the model runs. `run` tries some, and throws what
// the model does. Running is the one test that covers every constraint: strides, reshapes, tables,
// branches, and inputs that must agree. Throws, naming the inputs to give, if none are found.
ShapesByInput AssumeShapes(const Program::Impl& program, const std::vector<PortInfo>& open,
                           FunctionRef<void(const ShapesByInput&)> run);

}  // namespace lamina
