#pragma once

#include <unordered_map>

#include "graph/graph.h"

// ONNX's int4 and uint4. No kernel computes in them, so a weight of such a type enters the graph as
// its bytes, and only the operators that dequantise it may read it.
namespace lamina::onnx {

inline constexpr DType kUint4 = static_cast<DType>(21);
inline constexpr DType kInt4 = static_cast<DType>(22);

struct NibbleType {
  DType dtype = kUint4;
  Shape shape;
};
using NibbleWeights = std::unordered_map<const Value*, NibbleType>;

// Throws if one of the node's inputs is among `weights`, and it cannot take that there.
void CheckNibbleInputs(const Node& node, const NibbleWeights& weights);

// Puts lamina.UnpackNibbles before each reader. A GatherBlockQuantized of such a table becomes a
// DequantizeLinear and a Gather. The nodes must have their ids.
void UnpackNibbleInputs(Model& model, const NibbleWeights& weights);

}  // namespace lamina::onnx
