#pragma once

#include <optional>
#include <vector>

#include "lamina/fit.h"

namespace lamina::fit {

struct SquaredSums {
  double squared_error = 0;
  double energy = 0;

  double relative() const;  // The first over the second.
  SquaredSums& operator+=(const SquaredSums& other);
};

// Elements that are missing, or not finite on one side alone, count as wholly wrong.
SquaredSums SumSquares(const Tensor& expected, const Tensor& actual);

// How closely a program follows the source model.
struct Fidelity {
  int64_t samples = 0;
  std::optional<double> agreement;  // None if the first output ranks nothing.
  double error = 0;
  double error_deviation = 0;  // The standard error of `error`.
  std::optional<double> kl_divergence;
};

class FidelityMeter {
 public:
  using Metric = decltype(FitOptions::metric);

  FidelityMeter(Metric metric, bool has_logits)
      : metric_(std::move(metric)), has_logits_(has_logits) {}

  void Add(const std::vector<Tensor>& expected, const std::vector<Tensor>& actual);
  Fidelity Result() const;

 private:
  // The sums from which a ratio of two totals, and its standard error, follow.
  struct Ratio {
    void Add(double numerator, double denominator);
    double value() const;
    double deviation(int64_t count) const;

    double top = 0;
    double bottom = 0;
    double top_squares = 0;
    double bottom_squares = 0;
    double products = 0;
  };

  Metric metric_;
  bool has_logits_;
  int64_t samples_ = 0;
  Ratio agreement_;
  Ratio divergence_;
  std::vector<Ratio> errors_;  // By output; one for a metric.
};

// The agreement that is reached with probability 1 - `risk`, by Clopper and Pearson's exact bound.
// A sample with several answers counts as one, since those are not independent.
double AgreementBound(double agreement, int64_t samples, double risk);
// The same for the error, from the normal approximation.
double ErrorBound(const Fidelity& fidelity, double risk);

}  // namespace lamina::fit
