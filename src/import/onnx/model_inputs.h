#pragma once

#include "graph/graph.h"
#include "import/onnx/proto.h"

namespace lamina::onnx {

// Makes `input` the model's next, with its declared type.
void DeclareInput(const ValueInfoProto& info, Value& input, Model& model);

// For an input that is also an initializer. `weight` is null if nothing reads it.
void DeclareInputWithDefault(const ValueInfoProto& info, Value* weight, Model& model);

// Replaces each input that is a container by its ports, and a node that assembles them. That node
// is none of the model's layers, so this follows AssignIds.
void SplitContainerInputs(const GraphProto& proto, Model& model);

}  // namespace lamina::onnx
