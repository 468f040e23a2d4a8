#include "fit/search/search.h"

#include <algorithm>
#include <cmath>
#include <tuple>

namespace lamina::fit {
namespace {

constexpr double kUnlimited = std::numeric_limits<double>::infinity();
constexpr int kRounds = 5;
// Shares of the latency limit. Timings vary, and the program must meet its limit when timed again.
constexpr double kSafeTime = 0.9;
constexpr double kAimedTime = 0.85;
constexpr double kSlackTime = 0.78;
// The last bytes can cost a hundred times the time. Even with no limit on that, a program this many
// times slower than the source is a last resort.
constexpr double kBearableSlowdown = 3;
constexpr int kMostProofs = 3;

bool HasInt8Layers(const Choice& choice) {
  return std::count(choice.forms.begin(), choice.forms.end(), Form::kInt8) > 0;
}

bool IsAllowed(const Layers& layers, const Choice& choice) {
  return std::ranges::equal(layers, choice.forms, &WeightedLayer::Allows);
}

// For limits on time or memory.
class LeastErrorSearch {
 public:
  LeastErrorSearch(const Problem& problem, Workbench& bench)
      : options_(problem.options),
        bench_(bench),
        time_limit_(options_.max_latency_us.value_or(kUnlimited)),
        byte_limit_(options_.build.total_memory_bytes
                        ? static_cast<double>(*options_.build.total_memory_bytes)
                        : kUnlimited) {}

  Outcome Run() {
    // No choice of kernels makes up for a factor of two.
    if (bench_.before().latency_us < 2 * time_limit_) {
      Trial& unchanged = bench_.Try(UniformChoice(bench_.layers(), Form::kFloat));
      if (std::optional<Outcome> outcome = Prove(unchanged)) return *std::move(outcome);
    }
    bench_.Study();
    Explore();
    if (const std::optional<Choice> narrow = bench_.NarrowArithmetic()) {
      Trial& trial = bench_.Try(*narrow);
      if (Fits(trial)) finalists_.push_back(&trial);
    }
    for (Trial* trial : finalists_) bench_.JudgeOnWorking(*trial);
    std::sort(finalists_.begin(), finalists_.end(),
              [this](const Trial* a, const Trial* b) { return Rank(*a) < Rank(*b); });
    for (Trial* trial : finalists_) {
      if (std::optional<Outcome> outcome = Prove(*trial)) return *std::move(outcome);
    }
    Finished nearest = bench_.Finish(NearestMiss());
    const std::optional<Fidelity> held_out = bench_.JudgeOnHeldOut(nearest.program);
    return {std::move(nearest), held_out};
  }

 private:
  bool Fits(const Trial& trial, double share_of_time = 1) const {
    return trial.memory_failure.empty() &&
           trial.measurement.latency_us <= share_of_time * time_limit_;
  }
  bool FitsWell(const Trial& trial) const {
    return Fits(trial, kSafeTime) &&
           (time_limit_ < kUnlimited ||
            trial.measurement.latency_us <= kBearableSlowdown * bench_.before().latency_us);
  }
  double ErrorOf(const Choice& choice) const { return bench_.costs().Of(choice).error; }

  std::tuple<bool, bool, double> Rank(const Trial& trial) const {
    return {trial.fidelity && !MeetsErrorLimits(options_, *trial.fidelity), !FitsWell(trial),
            trial.fidelity ? trial.fidelity->error : ErrorOf(trial.choice)};
  }

  void Explore() {
    const double room = byte_limit_ - bench_.costs().other_bytes();
    const Choice first = Descend(Between::kFloats, room);
    if (finalists_.empty() || HasInt8Layers(first)) Descend(Between::kBytes, room);
    if (byte_limit_ < kUnlimited) {
      // Strips and lean kernels leave more room for weights, which is worth it if that saves much.
      const double most_room = byte_limit_ - static_cast<double>(bench_.SmallestTotal(first)) +
                               bench_.costs().Of(first).bytes;
      const Choice roomier = bench_.costs().LeastError(Between::kFloats, last_time_us_, most_room);
      if (finalists_.empty() || ErrorOf(roomier) < 0.6 * ErrorOf(first)) {
        Descend(Between::kFloats, most_room);
      }
    }
    if (finalists_.empty()) RestoreFromAllInt8();
    AddBetterSurvey();
  }

  // The sums know nothing of workspace, so they can miss a plain choice that was seen to fit.
  void AddBetterSurvey() {
    double least = kUnlimited;
    for (const Trial* trial : finalists_) {
      if (FitsWell(*trial)) least = std::min(least, ErrorOf(trial->choice));
    }
    std::optional<Choice> best;
    for (const Trial& trial : bench_.trials()) {
      const bool fits = static_cast<double>(trial.measurement.total_bytes) <= byte_limit_;
      if (!trial.is_survey || !fits || !FitsWell(trial)) continue;
      if (!IsAllowed(bench_.layers(), trial.choice) || ErrorOf(trial.choice) >= least) continue;
      best = trial.choice;
      least = ErrorOf(trial.choice);
    }
    if (best && Fits(bench_.Try(*best))) finalists_.push_back(&bench_.Try(*best));
  }

  // Adds the best trial that fits to the finalists. Gives its choice, or else the last one tried.
  Choice Descend(Between between, double bytes) {
    double time_us = kAimedTime * time_limit_;
    Trial* best = nullptr;
    Trial* last = nullptr;
    double too_many_bytes = kUnlimited;
    for (int round = 0; round < kRounds; ++round) {
      Trial& trial = bench_.Try(bench_.costs().LeastError(between, time_us, bytes));
      if (std::exchange(last, &trial) == &trial && (round > 1 || FitsWell(trial))) break;
      const Costs sums = bench_.costs().Of(trial.choice);
      if (!trial.memory_failure.empty()) {
        const double excess = static_cast<double>(trial.measurement.total_bytes) - byte_limit_;
        too_many_bytes = sums.bytes;
        bytes = best != nullptr ? (bench_.costs().Of(best->choice).bytes + sums.bytes) / 2
                                : sums.bytes - std::max(excess, 0.002 * byte_limit_) * (1 + round);
        continue;
      }
      const auto rank = [this](const Trial& x) {
        return std::pair(!FitsWell(x), ErrorOf(x.choice));
      };
      if (Fits(trial) && (best == nullptr || rank(trial) < rank(*best))) best = &trial;
      // A step back from a program that was too large can go much too far.
      const double spare = byte_limit_ - static_cast<double>(trial.measurement.total_bytes);
      if (FitsWell(trial) && too_many_bytes < kUnlimited && spare > 0.03 * byte_limit_) {
        bytes = std::min(sums.bytes + spare, (sums.bytes + too_many_bytes) / 2);
        continue;
      }
      if (FitsWell(trial) && (time_limit_ == kUnlimited || !Fits(trial, kSlackTime))) break;
      // Far more time than the layers' sum comes from lean kernels and strips, so it needs room.
      const bool is_squeezed = byte_limit_ < kUnlimited && !FitsWell(trial) &&
                               trial.measurement.latency_us > 1.5 * sums.time_us;
      if (is_squeezed) bytes = sums.bytes - 0.02 * byte_limit_ * (1 + round);
      if (!is_squeezed || round > 0) {
        time_us = sums.time_us * kAimedTime * time_limit_ / trial.measurement.latency_us;
      }
    }
    last_time_us_ = time_us;
    if (best != nullptr && std::count(finalists_.begin(), finalists_.end(), best) == 0) {
      finalists_.push_back(best);
    }
    return (best != nullptr ? best : last)->choice;
  }

  // The sums know nothing of the arena, which shrinks only once whole chains of layers are int8. So
  // this starts from there, and finds how many of the most sensitive layers can stay in float.
  void RestoreFromAllInt8() {
    const Layers& layers = bench_.layers();
    const Choice all = UniformChoice(layers, Form::kInt8, Between::kBytes);
    if (!HasInt8Layers(all) || !Fits(bench_.Try(all))) return;
    std::vector<std::pair<double, int>> by_error;
    for (int index = 0; index < std::ssize(layers); ++index) {
      if (layers[index].leader != index) continue;
      by_error.emplace_back(-bench_.costs().Of(index, all.forms[index], all.between).error, index);
    }
    std::sort(by_error.begin(), by_error.end());
    finalists_ = {&bench_.Try(all)};
    size_t too_many = by_error.size();
    for (size_t restored = 0; too_many - restored > 1;) {
      const size_t count = (restored + too_many) / 2;
      Choice choice = all;
      for (size_t place = 0; place < count; ++place) choice.forms[by_error[place].second] = {};
      for (size_t index = 0; index < layers.size(); ++index) {
        choice.forms[index] = choice.forms[layers[index].leader];
      }
      Trial& trial = bench_.Try(choice);
      (FitsWell(trial) ? restored : too_many) = count;
      if (restored == count) finalists_.front() = &trial;
    }
  }

  Trial& NearestMiss() {
    const auto distance = [](const Trial& trial) {
      const int64_t bytes = trial.memory_failure.empty() ? 0 : trial.measurement.total_bytes;
      const bool misses_arena = !trial.memory_failure.empty() && bytes == 0;
      return std::tuple(trial.is_survey, misses_arena, bytes, trial.measurement.latency_us);
    };
    return *std::min_element(
        bench_.trials().begin(), bench_.trials().end(),
        [&](const Trial& a, const Trial& b) { return distance(a) < distance(b); });
  }

  // The held-out samples see only a program that meets the limits on time and memory.
  std::optional<Outcome> Prove(Trial& trial) {
    if (!Fits(trial)) return std::nullopt;
    Finished finished = bench_.Finish(trial);
    trial.measurement.latency_us = finished.measurement.latency_us;
    if (!Fits(trial)) return std::nullopt;
    const std::optional<Fidelity> held_out = bench_.JudgeOnHeldOut(finished.program);
    return Outcome{std::move(finished), held_out};
  }

  const FitOptions& options_;
  Workbench& bench_;
  double time_limit_;
  double byte_limit_;
  double last_time_us_ = kUnlimited;  // The corrected limit on the sum of times.
  std::vector<Trial*> finalists_;
};

// For limits on error alone.
class FastestSearch {
 public:
  FastestSearch(const Problem& problem, Workbench& bench)
      : options_(problem.options), bench_(bench) {}

  Outcome Run() {
    bench_.Study();
    if (Approach(Between::kFloats)) Approach(Between::kBytes);
    if (const std::optional<Choice> narrow = bench_.NarrowArithmetic()) {
      Trial& trial = bench_.Try(*narrow);
      bench_.JudgeOnWorking(trial);
      const bool passes = trial.fidelity && Strain(*trial.fidelity) <= 1;
      if (passes && trial.memory_failure.empty()) passed_.push_back(&trial);
    }
    Trial& unchanged = bench_.Try(UniformChoice(bench_.layers(), Form::kFloat));
    std::sort(passed_.begin(), passed_.end(), [](const Trial* a, const Trial* b) {
      return a->measurement.latency_us < b->measurement.latency_us;
    });
    // The order of the retreat is fixed before the held-out samples are seen.
    std::vector<Trial*> retreat;
    for (Trial* trial : passed_) {
      const bool is_safer =
          retreat.empty() || trial->fidelity->error < 0.8 * retreat.back()->fidelity->error;
      const bool gains = trial->measurement.latency_us < 0.97 * unchanged.measurement.latency_us;
      if (is_safer && gains && retreat.size() + 1 < kMostProofs) retreat.push_back(trial);
    }
    retreat.push_back(&unchanged);
    for (int proofs = 1;; ++proofs) {
      Finished finished = bench_.Finish(*retreat[proofs - 1]);
      const std::optional<Fidelity> held_out = bench_.JudgeOnHeldOut(finished.program);
      if (proofs == std::ssize(retreat) || (held_out && MeetsErrorLimits(options_, *held_out))) {
        return {std::move(finished), held_out, proofs};
      }
    }
  }

 private:
  // The error over what the limits allow, once room is left for the luck of the held-out samples.
  double Strain(const Fidelity& fidelity) const {
    double strain = 0;
    if (options_.max_error) {
      strain =
          (fidelity.error + 2 * fidelity.error_deviation) / std::max(*options_.max_error, 1e-12);
    }
    if (options_.min_agreement) {
      const auto count = static_cast<double>(fidelity.samples);
      const double misses = (1 - *options_.min_agreement) * count;
      const double allowed = std::max(misses - std::sqrt(misses * *options_.min_agreement), 0.0);
      const double found = (1 - fidelity.agreement.value_or(0)) * count;
      strain = std::max(strain, (found + 0.25) / (allowed + 0.25));
    }
    return strain;
  }

  // Closes in on the summed sensitivity that the limits allow. Gives whether int8 is among the
  // fastest forms.
  bool Approach(Between between) {
    double allowed = kUnlimited;
    double passes = 0;
    double fails = kUnlimited;
    const Trial* last = nullptr;
    for (int round = 0; round < kRounds; ++round) {
      Trial& trial = bench_.Try(bench_.costs().Fastest(between, allowed));
      if (std::exchange(last, &trial) == &trial) break;
      bench_.JudgeOnWorking(trial);
      const double strain = trial.fidelity ? Strain(*trial.fidelity) : kUnlimited;
      const double sum = bench_.costs().Of(trial.choice).error;
      if (strain <= 1 && trial.memory_failure.empty()) passed_.push_back(&trial);
      if (strain <= 1 && (round == 0 || strain > 0.9)) break;
      (strain <= 1 ? passes : fails) = strain <= 1 ? std::max(sum, allowed) : sum;
      allowed = sum * std::clamp(0.85 / (strain * strain), 0.02, 8.0);
      if (allowed <= passes || allowed >= fails) allowed = std::sqrt(passes * fails);
    }
    return HasInt8Layers(bench_.costs().Fastest(between, kUnlimited));
  }

  const FitOptions& options_;
  Workbench& bench_;
  std::vector<Trial*> passed_;
};

}  // namespace

Outcome Search(const Problem& problem, Workbench& bench) {
  return problem.limits_cost() ? LeastErrorSearch(problem, bench).Run()
                               : FastestSearch(problem, bench).Run();
}

bool MeetsErrorLimits(const FitOptions& options, const Fidelity& fidelity) {
  constexpr double kRounding = 1e-12;
  return fidelity.agreement.value_or(1) + kRounding >= options.min_agreement.value_or(0) &&
         fidelity.error <= options.max_error.value_or(kUnlimited);
}

}  // namespace lamina::fit
