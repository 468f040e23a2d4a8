#pragma once

#include "graph/graph.h"

// The shape rules of the operators on sequences, optionals and maps. A container's type and shape
// are those of the tensors in it, as far as they are true of all.
namespace lamina {

void InferContainerNode(Node& node);

void CopyValueType(const Value& from, Value& to);
// Gives `common`, which may be one of the two, what is true of both.
void SetCommonType(const Value& a, const Value& b, Value& common);

}  // namespace lamina
