#include "tune/race.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <optional>

#include "measure/statistics.h"

namespace lamina {
namespace {

constexpr int kFewestRounds = 4;
constexpr int kMostRounds = 16;
constexpr std::chrono::seconds kPatience{4};
constexpr double kLeastGain = 0.005;

}  // namespace

RaceResult RaceResult::OfRatios(std::span<const double> ratios) {
  const int64_t wins =
      std::count_if(ratios.begin(), ratios.end(), [](double each) { return each < 1; });
  const double median = Median(ratios);
  return {median, median < 1 - kLeastGain && 4 * wins >= 3 * std::ssize(ratios)};
}

RaceResult Race(const Program& holder, const Program& challenger, const TuningDevice& device,
                bool one_at_a_time) {
  std::array<std::optional<Module>, 2> modules;
  const auto time_us = [&](int side) {
    if (one_at_a_time) modules[1 - side].reset();
    if (!modules[side]) modules[side] = device.Load(side == 0 ? holder : challenger);
    return modules[side]->Benchmark({.repeat = 3, .number = 1, .min_repeat_ms = 2}).min_us;
  };
  const auto until = std::chrono::steady_clock::now() + kPatience;
  std::vector<double> ratios;
  for (int round = 0; round < kMostRounds; ++round) {
    if (round >= kFewestRounds && std::chrono::steady_clock::now() > until) break;
    device.ShowProgress("Checking the tuned program", round, kMostRounds);
    std::array<double, 2> times_us{};
    for (const int side : {round % 2, 1 - round % 2}) times_us[side] = time_us(side);
    ratios.push_back(times_us[0] > 0 ? times_us[1] / times_us[0] : 1);
  }
  return RaceResult::OfRatios(ratios);
}

}  // namespace lamina
