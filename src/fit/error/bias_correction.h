#pragma once

#include "fit/error/stages.h"

namespace lamina::fit {

// Sums a layer's outputs by channel.
class ChannelMeans {
 public:
  ChannelMeans(const WeightedLayer& layer, size_t samples);

  // Different samples may be added on different threads.
  void Add(size_t sample, const Tensor& output);
  std::vector<double> means() const;

 private:
  const WeightedLayer& layer_;
  std::vector<std::vector<double>> sums_;  // By sample.
  std::vector<int64_t> counts_;
};

// Adds `wanted` less `found` to the bias.
void ShiftBias(Tensor& bias, const std::vector<double>& wanted, const std::vector<double>& found);

// Gives each channel of a rounded layer the mean that it has in the source. Layers go in order,
// each fed by those that are already rounded and corrected, so that inherited drift is removed too.
class BiasCorrector {
 public:
  BiasCorrector(const ModelRewriter& rewriter, Batch samples, Host& host);

  Biases Correct(const Choice& choice) const;

 private:
  using Visit = FunctionRef<void(int layer, const std::vector<double>& means)>;

  // Gives `visit` the means of each layer that is `measured`, before the layer's stage runs.
  void Sweep(const RewrittenModel& rewritten, FunctionRef<bool(int layer)> measured,
             std::string_view what, Visit visit) const;

  const ModelRewriter& rewriter_;
  Batch samples_;
  Host& host_;
  std::map<int, std::vector<double>> source_means_;  // By layer.
};

}  // namespace lamina::fit
