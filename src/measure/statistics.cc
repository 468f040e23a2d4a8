#include "measure/statistics.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <vector>

namespace lamina {
namespace {

double MeanOf(std::span<const double> values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

double SquaredDeviations(std::span<const double> values) {
  const double mean = MeanOf(values);
  double sum = 0;
  for (const double value : values) sum += (value - mean) * (value - mean);
  return sum;
}

// Interpolates, as NumPy does by default.
double QuantileOfSorted(const std::vector<double>& sorted, double fraction) {
  const double position = fraction * static_cast<double>(sorted.size() - 1);
  const auto below = static_cast<size_t>(position);
  const size_t above = std::min(below + 1, sorted.size() - 1);
  return sorted[below] + (position - static_cast<double>(below)) * (sorted[above] - sorted[below]);
}

// Neighbouring runs are slow together, so the usual formula would claim far too much. The means of
// ten consecutive batches are nearly independent.
double ConfidenceHalfWidth(std::span<const double> times) {
  constexpr std::array kStudentT = {12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262};
  const size_t batches = std::min(times.size(), kStudentT.size() + 1);
  if (batches < 2) return 0;
  std::vector<double> means;
  for (size_t batch = 0; batch < batches; ++batch) {
    const size_t begin = batch * times.size() / batches;
    means.push_back(MeanOf(times.subspan(begin, (batch + 1) * times.size() / batches - begin)));
  }
  const auto count = static_cast<double>(batches);
  return kStudentT[batches - 2] * std::sqrt(SquaredDeviations(means) / (count - 1) / count);
}

}  // namespace

Summary Summarize(std::span<const double> times) {
  if (times.empty()) return {};
  std::vector<double> sorted(times.begin(), times.end());
  std::sort(sorted.begin(), sorted.end());
  return {.mean_us = MeanOf(times),
          .median_us = QuantileOfSorted(sorted, 0.5),
          .min_us = sorted.front(),
          .max_us = sorted.back(),
          .std_us = std::sqrt(SquaredDeviations(times) / static_cast<double>(times.size())),
          .p10_us = QuantileOfSorted(sorted, 0.1),
          .p90_us = QuantileOfSorted(sorted, 0.9),
          .p99_us = QuantileOfSorted(sorted, 0.99),
          .ci95_us = ConfidenceHalfWidth(times)};
}

Summary Summarize(std::span<const float> times) {
  return Summarize(std::vector<double>(times.begin(), times.end()));
}

double Median(std::span<const double> values) { return Summarize(values).median_us; }

}  // namespace lamina
