#pragma once

#include <deque>

#include "base/processor.h"
#include "fit/error/bias_correction.h"
#include "fit/error/judge.h"
#include "fit/search/layer_costs.h"

namespace lamina::fit {

// A choice, and what is known of its program.
struct Trial {
  Choice choice;
  bool is_survey = false;  // It was built without the limits, to learn what its layers cost.
  // If no plan meets the memory limit, this says why, and the total is the smallest found.
  std::string memory_failure;
  Measurement measurement;
  std::optional<Biases> biases;
  std::optional<Fidelity> fidelity;  // On the working samples.
};

// A trial's program, with its corrections.
struct Finished {
  const Trial* trial = nullptr;
  std::unique_ptr<Model> model;
  Program program;
  Measurement measurement;
};

// Makes, times and judges the programs that a search asks for, and each of them once.
class Workbench {
 public:
  Workbench(const Source& source, const Problem& problem, Host& host);

  // Calibrates, and learns what each form costs each layer. Only float can be tried before.
  void Study();

  Trial& Try(const Choice& choice);
  // Gives the trial its fidelity, if there are samples.
  void JudgeOnWorking(Trial& trial);
  Finished Finish(Trial& trial);
  std::optional<Fidelity> JudgeOnHeldOut(const Program& program);
  // With the leanest kernels and plan, however slow.
  int64_t SmallestTotal(const Choice& choice) const;

  // Float with the 16-bit arithmetic that the device has, unless a precision was asked for.
  std::optional<Choice> NarrowArithmetic() const;

  // What the weights are stored as, in a form that is not one of integers.
  DType TypeOfFloats(const WeightedLayer& layer, Form form);

  const Layers& layers() const { return layers_; }
  const CostTable& costs() const { return costs_; }
  bool has_studied() const { return has_studied_; }
  const Measurement& before() const { return before_; }
  const Device& device() const { return device_; }
  std::deque<Trial>& trials() { return trials_; }

 private:
  void Survey(Form form, Between between);
  std::unique_ptr<Model> ForDevice(const Choice& choice, const Biases& biases = {}) const;
  const Biases& BiasesOf(Trial& trial);
  int64_t SamplesToHold() const;
  Batch SamplesForSensitivity(const Batch& held) const;

  const Problem& problem_;
  Host& host_;
  Device device_;
  Measurement before_;
  Processor processor_;
  BuildOptions options_;       // For rewritten models.
  BuildOptions host_options_;  // For running `model_` and its rewrites on the host.
  std::unique_ptr<Model> model_;
  Layers layers_;
  // A decoder as it came, which is what the device gets, and its layers in the order of `layers_`.
  std::unique_ptr<Model> stepped_;
  Layers stepped_layers_;
  CostTable costs_;
  std::optional<WeightStore> weights_;
  std::optional<ModelRewriter> rewriter_;
  std::optional<BiasCorrector> corrector_;
  std::optional<Judge> working_;
  std::optional<Judge> held_out_;
  std::deque<Trial> trials_;
  bool has_studied_ = false;
};

}  // namespace lamina::fit
