#include "fit/rounding/histogram.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace lamina::fit {
namespace {

constexpr int kDroppedBits = 17;  // Six of the mantissa's remain, so a bin is under 2% wide.
constexpr uint32_t kBinCount = 1U << (32 - kDroppedBits);
constexpr double kSteps = 255;
constexpr double kLeastRange = 1e-9;  // The integer kernels decline extreme scales.

struct Bin {
  double centre = 0;
  double count = 0;
};

float ValueInBin(uint32_t bin, uint32_t offset) {
  return std::bit_cast<float>(bin << kDroppedBits | offset);
}

double SquaredError(const std::vector<Bin>& bins, double low, double high) {
  const double step = (high - low) / kSteps;
  double sum = 0;
  for (const auto& [centre, count] : bins) {
    const double clipped = centre - std::clamp(centre, low, high);
    const double rounded = std::abs(centre) < step / 2 ? centre * centre : step * step / 12;
    sum += count * (clipped != 0 ? clipped * clipped : rounded);
  }
  return sum;
}

}  // namespace

Histogram::Histogram() : counts_(kBinCount) {}

void Histogram::Add(std::span<const float> values) {
  int64_t* counts = counts_.data();
  for (const float value : values) ++counts[std::bit_cast<uint32_t>(value) >> kDroppedBits];
}

Quantizer Histogram::BestQuantizer() const {
  std::vector<Bin> bins;
  double least = 0;
  double most = 0;
  for (uint32_t bin = 0; bin < kBinCount; ++bin) {
    const double edge = ValueInBin(bin, (1U << kDroppedBits) - 1);
    if (counts_[bin] == 0 || !std::isfinite(edge)) continue;
    bins.push_back({ValueInBin(bin, 1U << (kDroppedBits - 1)), static_cast<double>(counts_[bin])});
    least = std::min(least, edge);
    most = std::max(most, edge);
  }
  if (-least < kLeastRange) least = 0;
  most = std::max(most, kLeastRange);

  // Each end in turn tries moving in, by up to a factor of 20.
  constexpr int kTries = 100;
  constexpr double kShrink = 0.97;
  double low = least;
  double high = most;
  double best = SquaredError(bins, low, high);
  for (int round = 0; round < 4; ++round) {
    const bool moves_high = round % 2 == 0;
    for (int step = 0; step < kTries; ++step) {
      const double tried_low = moves_high ? low : least * std::pow(kShrink, step);
      const double tried_high = moves_high ? most * std::pow(kShrink, step) : high;
      const double error = SquaredError(bins, tried_low, tried_high);
      if (error >= best) continue;
      best = error;
      low = tried_low;
      high = tried_high;
    }
  }
  return Quantizer::ForRange(static_cast<float>(low), static_cast<float>(high));
}

}  // namespace lamina::fit
