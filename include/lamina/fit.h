#pragma once

// From a model and its limits to a program that meets them. It needs Lamina::compiler.

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "lamina/data.h"
#include "lamina/decoding.h"
#include "lamina/fit_data.h"
#include "lamina/report.h"

namespace lamina {

// At least one of the four limits must be set.
struct FitOptions {
  // As for Build. Its total_memory_bytes is the limit on memory, its machine times the programs,
  // and its control follows and ends the whole fit.
  BuildOptions build;
  std::optional<double> max_latency_us;
  std::optional<double> min_agreement;  // Top-1, with the source model. From 0 to 1.
  std::optional<double> max_error;      // The outputs' relative L2 error, or `metric`.

  std::vector<std::string> data;  // As OpenSamples takes them.
  DataOptions data_options;
  std::shared_ptr<Samples> samples;      // In place of `data`.
  std::map<std::string, Tensor> inputs;  // Those that are the same in every sample.
  // The error of one sample, from the source's outputs and a program's. Its mean is the error.
  std::function<double(const std::vector<Tensor>& expected, const std::vector<Tensor>& actual)>
      metric;
  DecodeOptions decode;  // For a decoder: the generation whose latency is limited.
};

class FitResult {
 public:
  struct Impl;

  explicit FitResult(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}

  bool fits() const;
  const Report& report() const;  // Its data is a FitReport.

  // Both throw BudgetError, with the report's failure, if nothing fits.
  const Program& program() const;
  std::string Onnx() const;  // The same model, as the bytes of an ONNX file.

 private:
  std::shared_ptr<const Impl> impl_;
};

// Chooses each layer's precision, kernel and memory strategy. Of the programs that meet the limits
// it gives the one with the least error or, if only error is limited, the fastest.
FitResult Fit(const Source& source, const FitOptions& options);

}  // namespace lamina
