#include "fit/error/bias_correction.h"

#include <cmath>
#include <numeric>

namespace lamina::fit {
namespace {

// The mean of so few values is mostly their own rounding noise, which a correction would add.
constexpr int64_t kLeastValuesPerChannel = 8;

bool HasBiasInMainGraph(const WeightedLayer& layer) {
  return layer.bias_node >= 0 && !layer.is_nested();
}

}  // namespace

ChannelMeans::ChannelMeans(const WeightedLayer& layer, size_t samples)
    : layer_(layer), sums_(samples, std::vector<double>(layer.channels())), counts_(samples) {}

void ChannelMeans::Add(size_t sample, const Tensor& output) {
  const std::span<const float> values = output.values<float>();
  if (values.empty()) return;
  const int64_t channels = layer_.channels();
  counts_[sample] = std::ssize(values) / channels;
  const int64_t run =
      layer_.kind == WeightedLayer::kConvolution ? counts_[sample] / output.shape()[0] : 1;
  for (const float* next = values.data(); next != values.data() + values.size();) {
    for (double& sum : sums_[sample]) {
      sum += std::reduce(next, next + run);
      next += run;
    }
  }
}

std::vector<double> ChannelMeans::means() const {
  const int64_t count = std::accumulate(counts_.begin(), counts_.end(), int64_t{0});
  if (count < kLeastValuesPerChannel) return {};
  std::vector<double> means(layer_.channels());
  for (const std::vector<double>& sums : sums_) {
    for (size_t channel = 0; channel < means.size(); ++channel) {
      means[channel] += sums[channel] / static_cast<double>(count);
    }
  }
  return means;
}

void ShiftBias(Tensor& bias, const std::vector<double>& wanted, const std::vector<double>& found) {
  for (size_t channel = 0; channel < std::min(wanted.size(), found.size()); ++channel) {
    const auto shift = static_cast<float>(wanted[channel] - found[channel]);
    if (std::isfinite(shift)) bias.values<float>()[channel] += shift;
  }
}

BiasCorrector::BiasCorrector(const ModelRewriter& rewriter, Batch samples, Host& host)
    : rewriter_(rewriter), samples_(std::move(samples)), host_(host) {
  const Layers& layers = rewriter.layers();
  Sweep(
      rewriter.Apply(UniformChoice(layers, Form::kFloat)),
      [&](int layer) { return HasBiasInMainGraph(layers[layer]); }, "Measuring means",
      [this](int layer, const std::vector<double>& means) { source_means_[layer] = means; });
}

Biases BiasCorrector::Correct(const Choice& choice) const {
  RewrittenModel rewritten = rewriter_.Apply(choice);
  Sweep(
      rewritten,
      [&](int layer) { return rewritten.biases.contains(layer) && source_means_.contains(layer); },
      "Correcting biases",
      [&](int layer, const std::vector<double>& means) {
        ShiftBias(rewritten.biases.at(layer), source_means_.at(layer), means);
      });
  return rewritten.biases;
}

void BiasCorrector::Sweep(const RewrittenModel& rewritten, FunctionRef<bool(int layer)> measured,
                          std::string_view what, Visit visit) const {
  const Layers& layers = rewriter_.layers();
  int last = static_cast<int>(layers.size()) - 1;
  while (last >= 0 && !measured(last)) --last;
  if (last < 0) return;
  Batch batch = samples_;
  for (const Stage& stage : CutIntoStages(rewritten, {})) {
    for (const int index : stage.layers) {
      host_.Progress(what, index, last + 1);
      if (!measured(index)) continue;
      const std::string& output = layers[index].output;
      ChannelMeans sums(layers[index], batch.size());
      Piece(*rewritten.model, batch, {output}, host_).Run(batch, [&](size_t sample, Tensors made) {
        sums.Add(sample, made.at(output));
      });
      visit(index, sums.means());
      if (index == last) return;
    }
    Piece(*rewritten.model, batch, stage.alive_after, host_).Advance(batch);
  }
}

}  // namespace lamina::fit
