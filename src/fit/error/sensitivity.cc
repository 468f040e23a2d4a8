#include "fit/error/sensitivity.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "compiler/rewrite.h"
#include "fit/error/bias_correction.h"
#include "fit/error/fidelity.h"

namespace lamina::fit {
namespace {

constexpr double kWorstSensitivity = 1e6;

// A softmax hides most of an error on most samples, so a few samples judge better by its input.
Names ResultsOf(const Model& model) {
  Names results;
  for (const Value* output : model.main.outputs()) {
    if (output->producer() == nullptr || !IsFloat(output->dtype)) continue;
    const Node* softmax = ProducerIf(output, "Softmax");
    results.insert((softmax != nullptr ? softmax->input(0) : output)->name);
  }
  if (!results.empty()) return results;
  // Outputs such as labels: the last float tensor stands in for them.
  const std::list<Node>& nodes = model.main.nodes();
  const auto last = std::find_if(nodes.rbegin(), nodes.rend(), [](const Node& node) {
    return !node.outputs().empty() && IsFloat(node.output()->dtype);
  });
  return last != nodes.rend() ? Names{last->output()->name} : Names{};
}

double RelativeSquaredError(const Batch& expected, const Batch& actual) {
  double sum = 0;
  for (const auto& [name, first] : expected.front()) {
    SquaredSums total;
    for (size_t sample = 0; sample < expected.size(); ++sample) {
      total += SumSquares(expected[sample].at(name), actual[sample].at(name));
    }
    sum += total.relative();
  }
  return std::min(sum, kWorstSensitivity);
}

// How much a layer's error grows on its way to the outputs hardly depends on the form that caused
// it. So one form is followed to the end, and the others are measured at the layer alone.
class SensitivityMeter {
 public:
  SensitivityMeter(const ModelRewriter& rewriter, Batch samples, Host& host)
      : rewriter_(rewriter),
        layers_(rewriter.layers()),
        host_(host),
        source_(rewriter.Apply(UniformChoice(layers_, Form::kFloat))),
        stages_(CutIntoStages(source_, ResultsOf(*source_.model))),
        batch_(std::move(samples)),
        results_(batch_) {
    for (const Stage& stage : stages_) {
      pieces_.emplace_back(*source_.model, results_, stage.alive_after, host).Advance(results_);
    }
  }

  Sensitivities Measure() {
    Sensitivities sensitivities(layers_.size());
    for (size_t stage = 0; stage < stages_.size(); ++stage) {
      for (const int layer : stages_[stage].layers) {
        host_.Progress("Measuring each layer's sensitivity", layer, std::ssize(layers_));
        sensitivities[layer] = MeasureLayer(layer, stage);
      }
      pieces_[stage].Advance(batch_);
    }
    return sensitivities;
  }

 private:
  struct Variant {
    RewrittenModel rewritten;
    double local_error = 0;
  };

  std::map<Form, double> MeasureLayer(int index, size_t stage) {
    const WeightedLayer& layer = layers_[index];
    const Batch expected = layer.is_nested() ? Batch() : LayerOutputs(*source_.model, layer);
    std::map<Form, double> errors;
    Variant followed;
    for (const Form form : layer.forms) {
      if (!RoundsToIntegers(form)) continue;
      Variant variant = TryForm(index, form, expected);
      errors[form] = variant.local_error;
      const bool is_typical = form != Form::kBlocks || followed.rewritten.model == nullptr;
      if (is_typical && variant.local_error >= followed.local_error) followed = std::move(variant);
    }
    double gain = 1;
    if (followed.local_error > 0) {
      gain = ErrorAtResults(*followed.rewritten.model, stage) / followed.local_error;
    }
    if (layer.Allows(Form::kHalfWeights)) errors[Form::kHalfWeights] = HalfError(layer, errors);
    for (auto& [form, error] : errors) error = std::min(error * gain, kWorstSensitivity);
    errors[Form::kFloat] = 0;
    return errors;
  }

  // Too small to measure above the kernels' own rounding, so it is scaled from that of bytes.
  double HalfError(const WeightedLayer& layer, const std::map<Form, double>& errors) const {
    const double half = rewriter_.weights().RelativeSquaredError(layer, Form::kHalfWeights);
    const auto bytes = errors.find(Form::kByteWeights);
    if (bytes == errors.end()) return half;
    const double weights = rewriter_.weights().RelativeSquaredError(layer, Form::kByteWeights);
    return weights > half ? bytes->second * half / weights : half;
  }

  Variant TryForm(int index, Form form, const Batch& expected) const {
    const WeightedLayer& layer = layers_[index];
    Choice choice = UniformChoice(layers_, Form::kFloat);
    choice.forms[index] = form;
    Variant variant{rewriter_.Apply(choice)};
    if (layer.is_nested()) {
      variant.local_error = rewriter_.weights().RelativeSquaredError(layer, form);
      return variant;
    }
    Batch actual = LayerOutputs(*variant.rewritten.model, layer);
    if (variant.rewritten.biases.contains(index)) {
      const std::vector<double> wanted = MeansOf(expected, layer);
      const std::vector<double> found = MeansOf(actual, layer);
      ShiftBias(variant.rewritten.biases.at(index), wanted, found);
      for (Tensors& sample : actual) ShiftOutput(sample.at(layer.output), layer, wanted, found);
    }
    variant.local_error = RelativeSquaredError(expected, actual);
    return variant;
  }

  Batch LayerOutputs(const Model& model, const WeightedLayer& layer) const {
    Batch outputs = batch_;
    Piece(model, outputs, {layer.output}, host_).Advance(outputs);
    return outputs;
  }

  static std::vector<double> MeansOf(const Batch& outputs, const WeightedLayer& layer) {
    ChannelMeans sums(layer, outputs.size());
    for (size_t sample = 0; sample < outputs.size(); ++sample) {
      sums.Add(sample, outputs[sample].at(layer.output));
    }
    return sums.means();
  }

  static void ShiftOutput(Tensor& output, const WeightedLayer& layer,
                          const std::vector<double>& wanted, const std::vector<double>& found) {
    const std::span<float> values = output.values<float>();
    if (wanted.empty() || values.empty()) return;
    const int64_t channels = layer.channels();
    const int64_t run = layer.kind == WeightedLayer::kConvolution
                            ? std::ssize(values) / channels / output.shape()[0]
                            : 1;
    for (int64_t line = 0; line * run < std::ssize(values); ++line) {
      const auto shift = static_cast<float>(wanted[line % channels] - found[line % channels]);
      for (float& value : values.subspan(line * run, run)) value += shift;
    }
  }

  double ErrorAtResults(const Model& model, size_t stage) const {
    Batch batch = batch_;
    Piece(model, batch, stages_[stage].alive_after, host_).Advance(batch);
    for (size_t later = stage + 1; later < stages_.size(); ++later) pieces_[later].Advance(batch);
    return RelativeSquaredError(results_, batch);
  }

  const ModelRewriter& rewriter_;
  const Layers& layers_;
  Host& host_;
  RewrittenModel source_;
  std::vector<Stage> stages_;
  std::vector<Piece> pieces_;  // Of the source, by stage.
  Batch batch_;                // Before the present stage.
  Batch results_;
};

}  // namespace

Sensitivities MeasureSensitivities(const ModelRewriter& rewriter, Batch samples, Host& host) {
  return SensitivityMeter(rewriter, std::move(samples), host).Measure();
}

Sensitivities GuessSensitivities(const ModelRewriter& rewriter) {
  // What rounding a row of normal values to bytes loses.
  constexpr double kErrorOfRoundedInputs = 1e-4;
  Sensitivities sensitivities;
  for (const WeightedLayer& layer : rewriter.layers()) {
    std::map<Form, double>& errors = sensitivities.emplace_back();
    for (const Form form : layer.forms) {
      errors[form] = rewriter.weights().RelativeSquaredError(layer, form) +
                     (ComputesInIntegers(form) ? kErrorOfRoundedInputs : 0);
    }
  }
  return sensitivities;
}

}  // namespace lamina::fit
