#pragma once

#include <map>
#include <memory>
#include <string>

#include "fit/layers/weighted_layers.h"
#include "fit/rounding/round_weights.h"

namespace lamina::fit {

// By the name of the weights that they multiply. Layers with one input share theirs.
using MomentsByWeights = std::map<std::string, std::shared_ptr<const InputMoments>>;

struct HalfWeights {
  Tensor values;
  double relative_squared_error = 0;
};

// Rounds each tensor of weights once for each width, however many programs are tried.
class WeightStore {
 public:
  WeightStore(MomentsByWeights moments, ThreadPool& pool)
      : moments_(std::move(moments)), pool_(pool) {}

  const RoundedWeights& Integers(const WeightedLayer& layer, Form form);
  const HalfWeights& Halves(const WeightedLayer& layer);
  double RelativeSquaredError(const WeightedLayer& layer, Form form);

 private:
  MomentsByWeights moments_;
  ThreadPool& pool_;
  std::map<std::pair<std::string, Form>, RoundedWeights> integers_;
  std::map<std::string, HalfWeights> halves_;
};

// Codes, [channels, depth], in the shape and order of the layer's own weights.
Tensor InWeightsOrder(const WeightedLayer& layer, const Tensor& codes);

}  // namespace lamina::fit
