#pragma once

#include <map>
#include <memory>
#include <string>

#include "fit/rounding/weight_store.h"
#include "ops/forms/quantized.h"

namespace lamina::fit {

using Ranges = std::map<std::string, Quantizer>;  // By the tensor's name.
using Biases = std::map<int, Tensor>;             // By layer.

struct RewrittenModel {
  std::unique_ptr<Model> model;
  std::vector<const Node*> anchors;  // By layer.
  Biases biases;                     // They share their elements with the model's constants.
};

// Spells a choice in operators that an ONNX file could hold, which the compiler then knows what to
// do with. Every value of the model keeps its name.
class ModelRewriter {
 public:
  ModelRewriter(const Model& model, const Layers& layers, Ranges ranges, WeightStore& weights)
      : model_(model), layers_(layers), ranges_(std::move(ranges)), weights_(weights) {}

  // A layer with integer weights gets a bias of its own: that in `corrected`, or else a copy.
  RewrittenModel Apply(const Choice& choice, const Biases& corrected = {}) const;

  const Layers& layers() const { return layers_; }
  WeightStore& weights() const { return weights_; }

 private:
  const Model& model_;
  const Layers& layers_;
  Ranges ranges_;
  WeightStore& weights_;
};

}  // namespace lamina::fit
