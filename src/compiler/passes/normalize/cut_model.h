#pragma once

#include <map>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace lamina {

// Turns the named inputs into weights. Their shapes must have been bound.
void CompileInputsIn(Model& model, const std::map<std::string, Tensor>& values);

// Makes the named tensors the outputs, and drops the layers and inputs that they do not need.
void CutToOutputs(Model& model, const std::vector<std::string>& names);

}  // namespace lamina
