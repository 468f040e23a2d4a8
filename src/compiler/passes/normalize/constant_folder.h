#pragma once

#include "graph/graph.h"

namespace lamina {

// Past this, a constant is not copied for one of its uses, nor made out of much smaller ones.
inline constexpr int64_t kSmallConstantBytes = 64 << 10;

int64_t WeightBytes(Model& model);  // Of the constants that nodes read, each once.

// Evaluates nodes whose inputs are all constant, with their reference kernels, within the limits
// that keep a small file from costing much time or memory.
class ConstantFolder {
 public:
  explicit ConstantFolder(Model& model);

  // Returns whether the node's outputs are now constants, and the node is gone.
  bool TryFold(Node& node);

 private:
  bool Afford(const Node& node);

  Model& model_;
  int64_t bytes_left_;
  double flops_left_;
};

}  // namespace lamina
