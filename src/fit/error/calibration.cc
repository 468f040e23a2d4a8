#include "fit/error/calibration.h"

#include <algorithm>
#include <set>

#include "fit/error/moment_gatherer.h"
#include "fit/layers/byte_regions.h"
#include "fit/rounding/histogram.h"

namespace lamina::fit {
namespace {

// What is gathered about one tensor.
struct Watch {
  int output = 0;
  std::optional<Histogram> histogram;
  // Products have one kind of vector, and convolutions one for each shape of window.
  std::map<std::string, MomentGatherer> gatherers;
};

std::string KindOfVector(const WeightedLayer& layer) {
  if (layer.kind == WeightedLayer::kProduct) return "rows";
  return Shape(layer.weights.shape().dims().subspan(1)).ToString() +
         Shape(layer.attrs.Ints("dilations")).ToString();
}

class Calibrator {
 public:
  Calibrator(const Model& model, const Layers& layers, const SamplePart& samples, Host& host)
      : model_(model.Clone()), layers_(layers), samples_(samples), host_(host), products_(host) {
    // A tensor's range source depends on the choice, so every tensor has a histogram of its own.
    for (const Between between : {Between::kFloats, Between::kBytes}) {
      const Choice all = UniformChoice(layers, Form::kInt8, between);
      for (const auto& [name, source] : FindByteRegions(*model_, layers, all).range_sources) {
        watches_[name].histogram.emplace();
      }
    }
    for (const WeightedLayer& layer : layers) {
      if (!MomentGatherer::Suits(layer)) continue;
      watches_[layer.input].gatherers.try_emplace(KindOfVector(layer), layer, samples.size());
    }
    MakeWatchedTensorsOutputs();
  }

  Calibration Run(const BuildOptions& ports, int64_t held_count) {
    Module module = host_.Load(host_.Build(std::move(model_), ports));
    Calibration calibration;
    for (int64_t place = 0; place < samples_.size(); ++place) {
      host_.Progress("Calibrating", place, samples_.size());
      Tensors sample = samples_.Read(place);
      samples_.Feed(module, place, sample);
      const bool is_held = place * held_count / samples_.size() >= std::ssize(calibration.held);
      if (is_held) calibration.held.push_back(WithState(std::move(sample), module));
      module.Run();
      Gather(module);
    }
    std::map<const MomentGatherer*, std::shared_ptr<const InputMoments>> finished;
    for (auto& [name, watch] : watches_) {
      if (watch.histogram) calibration.ranges[name] = watch.histogram->BestQuantizer();
      for (auto& [kind, gatherer] : watch.gatherers)
        finished[&gatherer] = gatherer.Finish(products_);
    }
    for (const WeightedLayer& layer : layers_) {
      if (!MomentGatherer::Suits(layer)) continue;
      calibration.moments[layer.weights_name] =
          finished.at(&watches_.at(layer.input).gatherers.at(KindOfVector(layer)));
    }
    return calibration;
  }

 private:
  void MakeWatchedTensorsOutputs() {
    Node& sink = model_->main.sink();
    for (const Node& node : model_->main.nodes()) {
      for (Value* input : node.inputs()) {
        const auto watch = input != nullptr ? watches_.find(input->name) : watches_.end();
        if (watch == watches_.end() || watch->second.output > 0) continue;
        watch->second.output = sink.input_count();
        sink.SetInput(sink.input_count(), input);
        model_->output_names.push_back(input->name + ":watched");
      }
    }
  }

  static Tensors WithState(Tensors sample, Module& module) {
    for (const auto& [input, output] : module.program().states()) {
      sample[input] = module.GetState(input);
    }
    return sample;
  }

  void Gather(const Module& module) {
    for (auto& [name, watch] : watches_) {
      const Tensor tensor = module.GetOutput(watch.output);
      if (watch.histogram) watch.histogram->Add(tensor.values<float>());
      for (auto& [kind, gatherer] : watch.gatherers) gatherer.Add(tensor, products_);
    }
  }

  std::unique_ptr<Model> model_;
  const Layers& layers_;
  const SamplePart& samples_;
  Host& host_;
  GramProducts products_;
  std::map<std::string, Watch> watches_;
};

}  // namespace

Calibration Calibrate(const Model& model, const Layers& layers, const BuildOptions& ports,
                      const SamplePart& samples, int64_t held_count, Host& host) {
  return Calibrator(model, layers, samples, host).Run(ports, held_count);
}

}  // namespace lamina::fit
