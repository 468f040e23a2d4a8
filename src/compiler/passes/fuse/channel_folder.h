#pragma once

#include "base/limits.h"
#include "compiler/passes/numerics/exact_readers.h"
#include "ops/elementwise_program.h"

namespace lamina {

// These number their bias and residual like the float layers, when their result is float32.
bool IsQuantizedLayer(const Node& node);

// Whether a layer's kernel, which adds its terms in an order of its own, would lose a sum that is
// exact when an irregular number is added last.
bool MustAddLast(const Node& layer, const ExactReader& reader);

// Takes a constant scale or shift by channel into the weights and bias of the layer before it.
class ChannelFolder {
 public:
  explicit ChannelFolder(Model& model) : model_(model) {}

  // `step` is of this `kind`, and the only user of `layer`. Returns whether `layer` now does its
  // work; the caller then removes it.
  bool Fold(Node& layer, const Node& step, StepKind kind, const ExactReader& reader);

 private:
  using Obstacle = std::optional<std::string>;

  // These change nothing if they return an obstacle.
  Obstacle Shift(Node& layer, Tensor shifts, const ExactReader& reader);
  Obstacle Scale(Node& layer, const Tensor& operands, bool divides, const ExactReader& reader);
  Obstacle ScaleWeights(Node& layer, const Tensor& factors, const ExactReader& reader);

  void SetBias(Node& layer, Tensor bias);

  Model& model_;
  // Scaling tied weights takes a copy of them.
  int64_t copied_bytes_left_ = limits::kFoldedBytesPerModel;
};

}  // namespace lamina
