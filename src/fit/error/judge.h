#pragma once

#include "base/function_ref.h"
#include "fit/error/fidelity.h"
#include "fit/error/sample_split.h"

namespace lamina::fit {

// Runs whole programs beside the source model, on one part of the samples.
class Judge {
 public:
  // `meter` has seen nothing yet.
  Judge(const Program& source, SamplePart samples, FidelityMeter meter, const Host& host);

  Fidelity Compare(const Program& program, std::string_view what);
  // Whether the source's first output has a top-1 answer.
  bool HasAnswers();

 private:
  using Runner = FunctionRef<std::vector<Tensor>(int64_t place, const Tensors& sample)>;

  Fidelity CompareWith(std::string_view what, Runner run);
  std::vector<Tensor> Expected(int64_t place, const Tensors& sample);

  Module source_;
  SamplePart samples_;
  FidelityMeter meter_;
  const Host& host_;
  std::vector<std::vector<Tensor>> remembered_;  // The source's outputs, if all of them are small.
  int64_t remembered_bytes_ = 0;
};

}  // namespace lamina::fit
