#include "fit/error/fidelity.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/error.h"
#include "base/function_ref.h"
#include "base/tensor/convert.h"
#include "base/tensor/tensor_view.h"
#include "ops/iteration.h"

namespace lamina::fit {
namespace {

Tensor AsFloats(const Tensor& tensor) {
  return tensor.dtype() == DType::kFloat32 ? tensor : Converted(tensor, DType::kFloat32);
}

// The last axis with several entries, or the channels of a map that is wider than it is deep.
std::optional<int> ClassAxis(const Shape& shape) {
  if (shape.rank() == 4 && shape[1] > 1 && shape[1] < shape[3]) return 1;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    if (shape[axis] > 1) return axis;
  }
  return std::nullopt;
}

struct Answers {
  int64_t same = 0;
  int64_t count = 0;
};

Answers CompareAnswers(const Tensor& expected, const Tensor& actual) {
  const int64_t count = expected.shape().element_count();
  if (expected.shape() != actual.shape()) return {0, 1};
  if (!IsFloat(expected.dtype())) {  // Labels, which are answers already.
    const int64_t size = ElementSize(expected.dtype());
    const auto* first = static_cast<const std::byte*>(expected.data());
    const auto* second = static_cast<const std::byte*>(actual.data());
    Answers answers{0, count};
    for (int64_t at = 0; at < count * size; at += size) {
      answers.same += std::equal(first + at, first + at + size, second + at) ? 1 : 0;
    }
    return answers;
  }
  const std::optional<int> axis = ClassAxis(expected.shape());
  if (!axis || count == 0) return {};
  const AxisSplit split = SplitAtAxis(expected.shape(), *axis);
  const auto top = [&split](const Tensor& scores, int64_t outer, int64_t inner) {
    const float* line = scores.values<float>().data() + split.Offset(outer, 0, inner);
    int64_t best = 0;
    for (int64_t index = 1; index < split.length; ++index) {
      if (line[index * split.inner] > line[best * split.inner]) best = index;
    }
    return best;
  };
  const Tensor first = AsFloats(expected);
  const Tensor second = AsFloats(actual);
  Answers answers{0, split.outer * split.inner};
  for (int64_t outer = 0; outer < split.outer; ++outer) {
    for (int64_t inner = 0; inner < split.inner; ++inner) {
      answers.same += top(first, outer, inner) == top(second, outer, inner) ? 1 : 0;
    }
  }
  return answers;
}

double LogSumOfExps(std::span<const float> logits) {
  const float most = *std::max_element(logits.begin(), logits.end());
  double sum = 0;
  for (const float logit : logits) sum += std::exp(logit - most);
  return most + std::log(sum);
}

// Of the softmax of `actual` from that of `expected`.
double KlDivergence(std::span<const float> expected, std::span<const float> actual) {
  const double expected_total = LogSumOfExps(expected);
  const double actual_total = LogSumOfExps(actual);
  double sum = 0;
  for (size_t index = 0; index < expected.size(); ++index) {
    const double log_chance = expected[index] - expected_total;
    const double chance = std::exp(log_chance);
    if (chance > 0) sum += chance * (log_chance - (actual[index] - actual_total));
  }
  return std::max(sum, 0.0);
}

// Where a rising function reaches `level`.
double Bisect(double low, double high, double level, FunctionRef<double(double)> function) {
  constexpr int kHalvings = 50;
  for (int step = 0; step < kHalvings; ++step) {
    const double middle = (low + high) / 2;
    (function(middle) < level ? low : high) = middle;
  }
  return low;
}

}  // namespace

double SquaredSums::relative() const {
  if (energy > 0) return squared_error / energy;
  return squared_error > 0 ? 1 : 0;
}

SquaredSums& SquaredSums::operator+=(const SquaredSums& other) {
  squared_error += other.squared_error;
  energy += other.energy;
  return *this;
}

SquaredSums SumSquares(const Tensor& expected, const Tensor& actual) {
  if (expected.dtype() == DType::kString) return {};
  const Tensor first = AsFloats(expected);
  const Tensor second = AsFloats(actual);
  const std::span<const float> wanted = first.values<float>();
  const std::span<const float> found = second.values<float>();
  SquaredSums sums;
  for (size_t index = 0; index < std::max(wanted.size(), found.size()); ++index) {
    const double a = index < wanted.size() ? wanted[index] : 0;
    const double b = index < found.size() ? found[index] : 0;
    if (std::isfinite(a - b)) {
      sums += {(a - b) * (a - b), a * a};
    } else if (a != b && !(std::isnan(a) && std::isnan(b))) {
      const double size = std::isfinite(a) ? std::max(a * a, 1.0) : 1;
      sums += {size, size};
    }
  }
  return sums;
}

void FidelityMeter::Ratio::Add(double numerator, double denominator) {
  top += numerator;
  bottom += denominator;
  top_squares += numerator * numerator;
  bottom_squares += denominator * denominator;
  products += numerator * denominator;
}

double FidelityMeter::Ratio::value() const { return SquaredSums{top, bottom}.relative(); }

double FidelityMeter::Ratio::deviation(int64_t count) const {
  if (count < 2 || bottom <= 0) return std::abs(value());
  const double residuals =
      top_squares - 2 * value() * products + value() * value() * bottom_squares;
  const auto size = static_cast<double>(count);
  return std::sqrt(std::max(residuals, 0.0) * size / (size - 1)) / bottom;
}

void FidelityMeter::Add(const std::vector<Tensor>& expected, const std::vector<Tensor>& actual) {
  ++samples_;
  const Answers answers = CompareAnswers(expected.front(), actual.front());
  agreement_.Add(static_cast<double>(answers.same), static_cast<double>(answers.count));
  errors_.resize(metric_ ? 1 : expected.size());
  if (metric_) {
    const double error = metric_(expected, actual);
    if (!std::isfinite(error)) ThrowInvalid("the metric gave {}, but must be finite", error);
    errors_[0].Add(error, 1);
  }
  for (size_t output = 0; output < expected.size() && !metric_; ++output) {
    const SquaredSums sums = SumSquares(expected[output], actual[output]);
    errors_[output].Add(sums.squared_error, sums.energy);
  }
  if (!has_logits_) return;
  const Tensor first = AsFloats(expected.front());
  const Tensor second = AsFloats(actual.front());
  const int64_t words = first.shape().back();
  for (int64_t at = 0; at < first.shape().element_count(); at += words) {
    divergence_.Add(KlDivergence(first.values<float>().subspan(at, words),
                                 second.values<float>().subspan(at, words)),
                    1);
  }
}

Fidelity FidelityMeter::Result() const {
  Fidelity fidelity{.samples = samples_};
  if (agreement_.bottom > 0) fidelity.agreement = agreement_.value();
  if (has_logits_) fidelity.kl_divergence = divergence_.value();
  const Ratio& worst =
      *std::max_element(errors_.begin(), errors_.end(),
                        [](const Ratio& a, const Ratio& b) { return a.value() < b.value(); });
  fidelity.error = metric_ ? worst.value() : std::sqrt(worst.value());
  fidelity.error_deviation = worst.deviation(samples_);
  if (!metric_ && fidelity.error > 0) fidelity.error_deviation /= 2 * fidelity.error;
  return fidelity;
}

double AgreementBound(double agreement, int64_t samples, double risk) {
  const auto count = static_cast<double>(samples);
  const auto misses = static_cast<int64_t>(std::ceil((1 - agreement) * count - 1e-9));
  if (misses >= samples) return 0;
  const auto chance_of_so_few_misses = [&](double truth) {
    double log_chance = count * std::log(truth);
    double sum = 0;
    for (int64_t missed = 0; missed <= misses; ++missed) {
      sum += std::exp(log_chance);
      const auto done = static_cast<double>(missed);
      log_chance += std::log((count - done) / (done + 1) * (1 - truth) / truth);
    }
    return sum;
  };
  return Bisect(0, 1, risk, chance_of_so_few_misses);
}

double ErrorBound(const Fidelity& fidelity, double risk) {
  const double deviations =
      Bisect(0, 10, 1 - risk, [](double z) { return std::erfc(-z / std::numbers::sqrt2) / 2; });
  return fidelity.error + deviations * fidelity.error_deviation;
}

}  // namespace lamina::fit
