#include "fit/describe.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/format.h"
#include "base/options/option_spelling.h"
#include "lamina/version.h"
#include "program/plan/total_memory.h"
#include "session/session.h"
#include "text/text.h"

namespace lamina::fit {
namespace {

constexpr double kRisk = 0.05;
constexpr size_t kLayersToBlame = 3;

std::string SmallPercent(double fraction) { return fmt::format("{:.2g}%", 100 * fraction); }

// Such as "18 int8, 2 float".
std::string LabelOf(const Choice& choice) {
  std::vector<std::string> parts;
  for (auto form = kAllForms.rbegin(); form != kAllForms.rend(); ++form) {
    const auto count = std::count(choice.forms.begin(), choice.forms.end(), *form);
    if (count == std::ssize(choice.forms) && count > 0) {
      parts.emplace_back(FormName(*form));
    } else if (count > 0) {
      parts.push_back(fmt::format("{} in {}", count, FormName(*form)));
    }
  }
  if (choice.between == Between::kBytes) parts.emplace_back("bytes between layers");
  if (!choice.precision.empty()) parts.push_back("multiplied in " + choice.precision);
  return parts.empty() ? "no float weights" : Join(parts, ", ");
}

FitReport::Point PointOf(std::string label, const Measurement& measurement,
                         const std::optional<Fidelity>& fidelity) {
  FitReport::Point point{std::move(label), measurement.latency_us, measurement.total_bytes};
  if (!fidelity) return point;
  point.agreement = fidelity->agreement;
  point.error = fidelity->error;
  point.kl_divergence = fidelity->kl_divergence;
  return point;
}

class Describer {
 public:
  Describer(const Problem& problem, const Outcome& outcome, Workbench& bench)
      : problem_(problem),
        options_(problem.options),
        outcome_(outcome),
        choice_(outcome.finished.trial->choice),
        bench_(bench),
        layers_(bench.layers()),
        shares_(ShareOut(layers_, choice_, outcome.finished.measurement.rows)) {}

  FitReport Describe() {
    report_ = {
        .model = outcome_.finished.program.name(),
        .machine = fmt::format("{} ({})", options_.build.machine.backend().info().cpu,
                               options_.build.machine.target()),
        .version = std::string(Version()),
        .threads = bench_.device().threads(),
        .max_latency_us = options_.max_latency_us,
        .total_memory_bytes = options_.build.total_memory_bytes,
        .min_agreement = options_.min_agreement,
        .max_error = options_.max_error,
        .before = PointOf("source", bench_.before(), std::nullopt),
        .after = PointOf(LabelOf(choice_), outcome_.finished.measurement, outcome_.held_out)};
    if (outcome_.held_out) {
      DescribeProof(*outcome_.held_out);
    } else {
      report_.warnings.push_back(
          fmt::format("error was not checked, since there are no samples; give them with {}",
                      SpellOption("data")));
    }
    if (problem_.is_decoder()) {
      report_.notes.push_back(fmt::format(
          "the latency is that of a prompt of {} and {} new ones, and the context is {}",
          Plural(options_.decode.prompt_tokens, "token"), options_.decode.new_tokens,
          options_.build.context));
    }
    for (int index = 0; index < std::ssize(layers_); ++index) DescribeLayer(index);
    FindObstacles();
    report_.fits = report_.obstacles.empty();
    DescribeFrontier();
    return std::move(report_);
  }

 private:
  void DescribeProof(const Fidelity& held_out) {
    // The source is what the others are compared with.
    report_.before.error = 0;
    if (held_out.agreement) report_.before.agreement = 1;
    if (held_out.kl_divergence) report_.before.kl_divergence = 0;
    report_.held_out_samples = held_out.samples;
    if (bench_.has_studied()) report_.calibration_samples = problem_.samples->working.size();
    const double risk = kRisk / outcome_.proofs;
    if (held_out.agreement) {
      report_.agreement_bound = AgreementBound(*held_out.agreement, held_out.samples, risk);
    }
    if (held_out.samples > 1) report_.error_bound = ErrorBound(held_out, risk);
    if (options_.metric) report_.notes.emplace_back("the error is the mean of the given metric");
    if (outcome_.proofs > 1) {
      report_.notes.push_back(fmt::format(
          "{} failed on the held-out samples first, and the bounds are widened for that",
          Plural(outcome_.proofs - 1, "faster program")));
    }
    if (const auto warning = WarningOfFewSamples(problem_)) report_.warnings.push_back(*warning);
  }

  Costs CostsOf(int layer, Form form) const {
    return bench_.costs().Of(layers_[layer].leader, form, choice_.between);
  }

  std::string WeightType(int layer) const {
    const Form form = choice_.forms[layer];
    if (form == Form::kBlocks) return "int4";
    if (RoundsToIntegers(form)) return "int8";
    return std::string(DTypeName(bench_.TypeOfFloats(layers_[layer], form)));
  }

  // "saves 1.2 ms and 3 MiB for 0.4% error", of what matters under these limits.
  std::string Bargain(int layer, Form form) const {
    const Costs source = CostsOf(layer, Form::kFloat);
    const Costs costs = CostsOf(layer, form);
    std::vector<std::string> savings;
    if (ComputesInIntegers(form) && costs.time_us < source.time_us) {
      savings.push_back(FormatDuration(source.time_us - costs.time_us));
    }
    if (costs.bytes < source.bytes) {
      savings.push_back(FormatBytes(static_cast<int64_t>(source.bytes - costs.bytes)));
    }
    return fmt::format("{} for {} error{}", savings.empty() ? "nothing" : Join(savings, " and "),
                       SmallPercent(std::sqrt(costs.error)), problem_.samples ? "" : " of its own");
  }

  std::string Reason(int layer) const {
    if (!bench_.has_studied()) return "the model meets its limits as it is";
    const Form form = choice_.forms[layer];
    if (!choice_.precision.empty()) return "the whole model may multiply in " + choice_.precision;
    if (form != Form::kFloat) return "saves " + Bargain(layer, form);
    if (!layers_[layer].is_replaceable)
      return "in a decoder, only standard float32 operators are narrowed";
    for (const Form next : {Form::kInt8, Form::kPerToken, Form::kByteBlocks, Form::kByteWeights,
                            Form::kHalfWeights}) {
      if (!layers_[layer].Allows(next)) continue;
      return fmt::format("{} would save {}", FormName(next), Bargain(layer, next));
    }
    return "no narrower form would be smaller";
  }

  void DescribeLayer(int index) {
    const WeightedLayer& layer = layers_[index];
    if (index > 0 && layers_[index - 1].node == layer.node) return;
    const ProfileRow* row = shares_[index].row;
    const bool multiplies_integers =
        ComputesInIntegers(choice_.forms[index]) && layer.kind != WeightedLayer::kTable;
    FitReport::Layer described{.name = layer.name,
                               .op = layer.op,
                               .weight_dtype = WeightType(index),
                               .compute_dtype = multiplies_integers ? "int8" : "float32",
                               .reason = Reason(index),
                               .constant_bytes = shares_[index].bytes};
    if (row != nullptr) {
      if (!multiplies_integers && layer.kind != WeightedLayer::kTable) {
        described.compute_dtype = row->compute_dtype;
        if (row->compute_dtype.ends_with("float16")) described.weight_dtype = row->compute_dtype;
      }
      described.kernel = row->kernel;
      described.time_us = row->time_us;
    }
    report_.layers.push_back(std::move(described));
  }

  // Ends `text` with the layers that have most of something, each with how much.
  void AddObstacle(std::string limit, double excess, std::string text,
                   std::vector<std::pair<double, std::string>> amounts,
                   std::string (*format)(double)) {
    std::sort(amounts.rbegin(), amounts.rend());
    std::erase_if(amounts, [](const auto& entry) { return entry.first <= 0; });
    amounts.resize(std::min(amounts.size(), kLayersToBlame));
    FitReport::Obstacle obstacle{std::move(limit), excess};
    std::vector<std::string> parts;
    for (const auto& [amount, name] : amounts) {
      obstacle.layers.push_back(name);
      parts.push_back(fmt::format("'{}' ({})", name, format(amount)));
    }
    obstacle.text =
        parts.empty() ? std::move(text) : text + "; most comes from " + Join(parts, ", ");
    report_.obstacles.push_back(std::move(obstacle));
  }

  void FindObstacles() {
    const FitReport::Point& after = report_.after;
    std::vector<std::pair<double, std::string>> times;
    std::vector<std::pair<double, std::string>> sizes;
    for (const ProfileRow& row : outcome_.finished.measurement.rows) {
      times.emplace_back(row.time_us, row.name);
      sizes.emplace_back(row.constant_bytes + row.live_bytes, row.name);
    }
    if (const auto limit = report_.total_memory_bytes; limit && after.total_bytes > *limit) {
      AddObstacle("total_memory", static_cast<double>(after.total_bytes - *limit),
                  fmt::format("the smallest program found takes {}, which is {} over the total "
                              "memory of {}",
                              FormatExactBytes(after.total_bytes),
                              FormatBytes(after.total_bytes - *limit), FormatBytes(*limit)),
                  sizes, [](double bytes) { return FormatBytes(static_cast<int64_t>(bytes)); });
    }
    // The smallest program is a slow one, which says nothing about the limit on time.
    if (const auto limit = report_.max_latency_us;
        limit && after.latency_us > *limit &&
        (report_.obstacles.empty() || !SomeTrialMeets(*limit))) {
      AddObstacle(
          "max_latency", after.latency_us - *limit,
          fmt::format("{} takes {}, which is {} over the latency of {}",
                      report_.obstacles.empty()
                          ? (report_.total_memory_bytes ? "the fastest program within the memory"
                                                        : "the fastest program found")
                          : "it",
                      FormatDuration(after.latency_us), FormatDuration(after.latency_us - *limit),
                      FormatDuration(*limit)),
          times, FormatDuration);
    }
    if (outcome_.held_out && report_.obstacles.empty()) FindErrorObstacles(*outcome_.held_out);
  }

  bool SomeTrialMeets(double latency_us) const {
    return std::any_of(bench_.trials().begin(), bench_.trials().end(), [&](const Trial& trial) {
      return trial.memory_failure.empty() && trial.measurement.latency_us <= latency_us;
    });
  }

  void FindErrorObstacles(const Fidelity& held_out) {
    std::vector<std::pair<double, std::string>> errors;
    for (int index = 0; index < std::ssize(layers_) && bench_.has_studied(); ++index) {
      if (layers_[index].leader != index) continue;
      errors.emplace_back(std::sqrt(CostsOf(index, choice_.forms[index]).error),
                          layers_[index].name);
    }
    const std::string_view subject =
        problem_.limits_cost() ? "the best program within the other limits" : "even float";
    if (!MeetsErrorLimits({.min_agreement = options_.min_agreement}, held_out)) {
      const double found = held_out.agreement.value_or(0);
      const double limit = options_.min_agreement.value_or(0);
      AddObstacle(
          "min_agreement", limit - found,
          fmt::format("{} agrees on {}, which is {:.1f} points under the agreement of {}", subject,
                      FormatPercent(found), 100 * (limit - found), FormatPercent(limit)),
          errors, SmallPercent);
    }
    if (const auto limit = options_.max_error; limit && held_out.error > *limit) {
      AddObstacle(
          "max_error", held_out.error - *limit,
          fmt::format("{} has an error of {:.3g}%, which is {:.3g} points over the {:g}% "
                      "allowed",
                      subject, 100 * held_out.error, 100 * (held_out.error - *limit), 100 * *limit),
          errors, SmallPercent);
    }
  }

  // A survey of a form that few weights can take is nearly that of another form.
  bool IsWorthJudging(const Trial& survey) const {
    const Form form = *std::max_element(survey.choice.forms.begin(), survey.choice.forms.end());
    int64_t balance = 0;
    for (size_t index = 0; index < layers_.size(); ++index) {
      if (!layers_[index].Allows(survey.choice.forms[index])) continue;
      balance +=
          layers_[index].weights.size_bytes() * (survey.choice.forms[index] == form ? 4 : -1);
    }
    return form != Form::kFloat && balance > 0;
  }

  void DescribeFrontier() {
    std::vector<FitReport::Point> points = {report_.before};
    for (Trial& trial : bench_.trials()) {
      const bool is_result = &trial == outcome_.finished.trial;
      if (trial.is_survey && !IsWorthJudging(trial)) continue;
      if (trial.is_survey || (is_result && bench_.has_studied())) bench_.JudgeOnWorking(trial);
      if (is_result) {
        points.push_back(PointOf(report_.after.label, outcome_.finished.measurement,
                                 trial.fidelity ? trial.fidelity : outcome_.held_out));
      } else if (trial.memory_failure.empty() && (trial.fidelity || !problem_.samples)) {
        points.push_back(PointOf(LabelOf(trial.choice), trial.measurement, trial.fidelity));
      }
    }
    for (const FitReport::Point& point : points) {
      const auto beats = [&point](const FitReport::Point& other) {
        return &other != &point && other.latency_us < point.latency_us &&
               other.total_bytes <= point.total_bytes && other.error <= point.error;
      };
      if (std::none_of(points.begin(), points.end(), beats)) report_.frontier.push_back(point);
    }
    std::sort(report_.frontier.begin(), report_.frontier.end(),
              [](const auto& a, const auto& b) { return a.latency_us < b.latency_us; });
  }

  const Problem& problem_;
  const FitOptions& options_;
  const Outcome& outcome_;
  const Choice& choice_;
  Workbench& bench_;
  const Layers& layers_;
  std::vector<LayerShare> shares_;
  FitReport report_;
};

}  // namespace

FitReport DescribeOutcome(const Problem& problem, const Outcome& outcome, Workbench& bench) {
  return Describer(problem, outcome, bench).Describe();
}

std::optional<std::string> WarningOfFewSamples(const Problem& problem) {
  const double asked = problem.options.min_agreement.value_or(0);
  if (!problem.samples) return std::nullopt;
  const int64_t count = problem.samples->held_out.size();
  const double best = AgreementBound(1, count, kRisk);
  if (best >= asked) return std::nullopt;
  const std::string remedy = asked < 1
                                 ? fmt::format("that takes at least {:.0f} samples in all",
                                               2 * std::ceil(std::log(kRisk) / std::log(asked)))
                                 : "no number of samples can show that";
  return fmt::format(
      "too few samples to show an agreement of {}: with {} held out, even perfect "
      "agreement shows only {} with 95% confidence; {}",
      FormatPercent(asked), count, FormatPercent(best), remedy);
}

}  // namespace lamina::fit
