#pragma once

#include "fit/error/sample_split.h"
#include "fit/rounding/apply_choice.h"

namespace lamina::fit {

struct Calibration {
  Ranges ranges;  // Of every tensor that some choice turns into bytes.
  MomentsByWeights moments;
  // A few samples, each with the state that the source model had before it.
  std::vector<Tensors> held;
};

// One pass over the samples, which keeps only sums and `held_count` of them.
Calibration Calibrate(const Model& model, const Layers& layers, const BuildOptions& ports,
                      const SamplePart& samples, int64_t held_count, Host& host);

}  // namespace lamina::fit
