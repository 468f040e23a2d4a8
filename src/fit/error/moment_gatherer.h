#pragma once

#include <map>
#include <random>

#include "fit/host.h"
#include "fit/layers/weighted_layers.h"
#include "fit/rounding/round_weights.h"

namespace lamina::fit {

// Computes XᵀX with Lamina's own kernels. One serves all the layers.
class GramProducts {
 public:
  explicit GramProducts(const Host& host) : host_(host) {}

  void AddTo(Tensor& sums, const Tensor& rows);

 private:
  const Host& host_;
  std::map<int64_t, Module> modules_;  // By the width of X.
};

// Draws a layer's input vectors from each sample: a product's rows, or a convolution's windows.
class MomentGatherer {
 public:
  static bool Suits(const WeightedLayer& layer);

  MomentGatherer(const WeightedLayer& layer, int64_t samples);

  void Add(const Tensor& input, GramProducts& products);
  std::shared_ptr<const InputMoments> Finish(GramProducts& products);

 private:
  void ReadWindow(const Tensor& image, int64_t position);
  void Push(std::span<const float> vector, GramProducts& products);
  void Flush(GramProducts& products);

  const WeightedLayer& layer_;
  int64_t vectors_per_sample_;
  std::mt19937_64 random_;
  std::vector<float> window_;
  std::vector<Tensor> pending_;  // For each block of the moments, a batch of rows.
  int64_t pending_rows_ = 0;
  InputMoments moments_;
};

}  // namespace lamina::fit
