#include "report/profile/audit.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/format.h"
#include "base/options/option_spelling.h"
#include "measure/statistics.h"
#include "text/text.h"

namespace lamina {
namespace {

constexpr double kNoisyInterval = 0.05;  // Of the mean.
constexpr double kNoisyMean = 1.10;      // Times the median.
constexpr double kNoticeableDrift = 0.10;
constexpr double kNoticeableShare = 0.02;
constexpr double kCostlyProbe = 0.05;
// Favoured cores of one design boost a few percent higher than the others.
constexpr double kUnequalCores = 1.15;

// How much slower the last third was than the first.
double DriftOf(std::span<const double> times) {
  const size_t third = times.size() / 3;
  if (third < 3) return 0;
  const double first = Median(times.first(third));
  return Fraction(Median(times.last(third)) - first, first);
}

void AuditSpread(std::span<const double> times_us, const Conditions& conditions, bool paced,
                 std::vector<std::string>& warnings) {
  const Summary time = Summarize(times_us);
  const double drift = DriftOf(times_us);
  if (std::abs(drift) > kNoticeableDrift) {
    const double machine_drift = DriftOf(
        std::vector<double>(conditions.calibration_us.begin(), conditions.calibration_us.end()));
    const bool machine_too = machine_drift / drift > 0.5;
    warnings.push_back(fmt::format("drifting: the last runs were {:.0f}% {} than the first{}",
                                   std::abs(drift) * 100, drift > 0 ? "slower" : "faster",
                                   machine_too ? ", and so was the machine itself" : ""));
    return;
  }
  const double interval = Fraction(time.ci95_us, time.mean_us);
  if (interval <= kNoisyInterval && time.mean_us <= kNoisyMean * time.median_us) return;
  warnings.push_back(fmt::format(
      "noisy: runs took {} to {}, so the mean is known to ±{:.0f}%; the median, {}, is steadier{}",
      FormatDuration(time.min_us), FormatDuration(time.max_us), std::ceil(interval * 100),
      FormatDuration(time.median_us), paced ? " (some spread is usual for paced runs)" : ""));
}

void AuditHindrances(const Conditions& conditions, std::vector<std::string>& warnings) {
  const double throttled = std::min(Fraction(conditions.throttled_us, conditions.elapsed_us), 1.0);
  const double waited = std::min(Fraction(conditions.waited_us, conditions.elapsed_us), 1.0);
  if (throttled > 0.01) {
    warnings.push_back(fmt::format(
        "throttled: the CPU quota held this process's cgroup back for {:.0f}% of the time",
        throttled * 100));
  } else if (waited > 0.05) {
    warnings.push_back(
        fmt::format("busy machine: other work kept the model off its core for {:.0f}% of the time",
                    waited * 100));
  }
  if (conditions.thermal_events > 0) {
    warnings.emplace_back("throttled: the CPU was slowed down to keep it cool");
  }
}

void AuditCores(const Setting::Machine& machine, const Conditions& conditions,
                std::vector<std::string>& warnings) {
  const std::vector<int32_t>& pinned = conditions.pinned_cores;
  std::vector<Setting::Core> used;
  for (const Setting::Core& core : machine.cores) {
    if (pinned.empty() || std::count(pinned.begin(), pinned.end(), core.id) > 0) {
      used.push_back(core);
    }
  }
  if (machine.quota_cores > 0 && conditions.threads > std::max(machine.quota_cores, 1.0)) {
    warnings.push_back(
        fmt::format("{} threads, but the CPU quota allows only {:.3g} to run at once",
                    conditions.threads, machine.quota_cores));
  } else if (!used.empty() && conditions.threads > std::ssize(used)) {
    warnings.push_back(fmt::format("{} threads share {}, so they wait for each other",
                                   conditions.threads, Plural(std::ssize(used), "core")));
  }

  int32_t largest = 0;
  for (const Setting::Core& core : used) largest = std::max(largest, core.capacity);
  std::vector<std::string> big;
  for (const Setting::Core& core : used) {
    if (core.capacity <= 0) return;
    if (core.capacity * kUnequalCores >= largest) big.push_back(std::to_string(core.id));
  }
  if (big.size() == used.size()) return;
  warnings.push_back(fmt::format(
      "mixed big and little cores: times depend on where threads land; pin them with {}",
      SpellOption("cores", Join(big, ","))));
}

void AuditReferenceKernels(ProfileReport& report) {
  double all_us = 0;
  std::map<std::string, std::vector<const ProfileRow*>> rows_by_op;
  for (const ProfileRow& row : report.kernels) {
    all_us += row.time_us;
    // A tuned kernel would be no faster on a handful of elements.
    const bool substantial = row.moved_bytes > 1024 * row.calls;
    if (row.kernel == "reference" && substantial) rows_by_op[row.op].push_back(&row);
  }
  for (auto& [op, rows] : rows_by_op) {
    double time_us = 0;
    for (const ProfileRow* row : rows) time_us += row->time_us;
    if (Fraction(time_us, all_us) < kNoticeableShare) continue;
    const ProfileRow* slowest = *std::max_element(
        rows.begin(), rows.end(), [](auto* a, auto* b) { return a->time_us < b->time_us; });
    const std::string others =
        rows.size() == 1 ? "" : " and " + Plural(std::ssize(rows) - 1, "other");
    report.setting.warnings.push_back(
        fmt::format("{} fell back to its slow reference kernel for {} of the time, in '{}'{}", op,
                    FormatPercent(time_us / all_us), slowest->name, others));
  }
}

}  // namespace

void AuditTiming(std::span<const double> times_us, const Conditions& conditions, Setting& setting) {
  std::vector<std::string>& warnings = setting.warnings;
  AuditSpread(times_us, conditions, setting.period_ms > 0, warnings);
  AuditHindrances(conditions, warnings);
  AuditCores(setting.machine, conditions, warnings);
}

void AuditRows(ProfileReport& report) {
  AuditReferenceKernels(report);
  double calls = 0;
  for (const ProfileRow& row : report.kernels) calls += row.calls;
  for (const ProfileRow& row : report.instructions) calls += row.calls / 2;  // One clock read each.
  const double probe_share = Fraction(calls * report.probe_ns_per_call / 1e3, report.total.mean_us);
  if (probe_share > kCostlyProbe) {
    report.setting.warnings.push_back(fmt::format(
        "the rows are so short that the probe is about {:.0f}% of the total; a run without it "
        "takes {}",
        probe_share * 100, FormatDuration(report.unprofiled.mean_us)));
  }
}

}  // namespace lamina
