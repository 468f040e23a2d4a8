#include "report/compare/discrepancy.h"

#include <algorithm>
#include <cmath>

namespace lamina {

void Discrepancy::Add(double value, double expected) {
  empty_ = false;
  if (std::isfinite(expected)) {
    max_expected_ = std::max(max_expected_, std::abs(expected));
    signal_ += expected * expected;
  }
  if (value == expected || (std::isnan(value) && std::isnan(expected))) return;
  const double error = std::isnan(value - expected) ? HUGE_VAL : std::abs(value - expected);
  max_error_ = std::max(max_error_, error);
  noise_ += error * error;
}

void Discrepancy::AddShapeMismatch() {
  empty_ = false;
  max_error_ = noise_ = HUGE_VAL;
}

std::optional<CompareRow::Deviation> Discrepancy::Result() const {
  if (empty_) return std::nullopt;
  double snr_db = HUGE_VAL;
  if (noise_ != 0) snr_db = std::isinf(noise_) ? -HUGE_VAL : 10 * std::log10(signal_ / noise_);
  return {{.max_error = max_error_,
           .relative_error = max_expected_ > 0 ? max_error_ / max_expected_ : max_error_,
           .snr_db = snr_db}};
}

std::optional<CompareRow> RowTally::Finish(std::optional<double> tolerance) const {
  constexpr double kStepSlack = 1.001;  // A step comes from a difference of rounded products.
  CompareRow finished = row;
  finished.own = own.Result();
  finished.inherited = inherited.Result();
  finished.cumulative = cumulative.Result();
  const auto& judged = finished.own ? finished.own : finished.cumulative;
  if (!judged) return std::nullopt;
  finished.departs = tolerance && judged->relative_error > *tolerance &&
                     judged->max_error > rounding_step * kStepSlack;
  return finished;
}

}  // namespace lamina
