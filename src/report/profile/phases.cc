#include "report/profile/phases.h"

#include <algorithm>
#include <cmath>

#include "base/format.h"

namespace lamina {
namespace {

constexpr std::vector<ProfileRow> ProfileReport::*kRowLists[] = {
    &ProfileReport::kernels, &ProfileReport::functions, &ProfileReport::instructions};

// Of one thing after another. Percentiles are added as if both were slow in the same runs.
Summary SumOfTimes(Summary sum, const Summary& other) {
  for (const auto field :
       {&Summary::mean_us, &Summary::median_us, &Summary::min_us, &Summary::max_us,
        &Summary::p10_us, &Summary::p90_us, &Summary::p99_us}) {
    sum.*field += other.*field;
  }
  sum.std_us = std::hypot(sum.std_us, other.std_us);
  sum.ci95_us = std::hypot(sum.ci95_us, other.ci95_us);
  return sum;
}

ProfileReport::Phase MarkPhase(ProfileReport& report, std::string_view name) {
  for (const auto list : kRowLists) {
    for (ProfileRow& row : report.*list) row.phase = name;
  }
  return {std::string(name), report.runs, report.total, report.unprofiled};
}

// One that is not about both says which phase it is about.
std::vector<std::string> WarningsOfBoth(const std::vector<std::string>& prefill,
                                        const std::vector<std::string>& token) {
  const auto has = [](const std::vector<std::string>& list, const std::string& warning) {
    return std::find(list.begin(), list.end(), warning) != list.end();
  };
  std::vector<std::string> warnings;
  warnings.reserve(prefill.size() + token.size());
  for (const std::string& warning : prefill) {
    warnings.push_back(has(token, warning) ? warning
                                           : fmt::format("{} ({})", warning, kPrefillPhase));
  }
  for (const std::string& warning : token) {
    if (!has(prefill, warning)) warnings.push_back(fmt::format("{} ({})", warning, kDecodePhase));
  }
  return warnings;
}

void AppendTimeline(ProfileReport& report, const ProfileReport& later) {
  for (ProfileReport::Span span : later.timeline) {
    const bool is_function = span.kind == ProfileReport::Span::Kind::kFunction;
    span.row += static_cast<int32_t>((is_function ? report.functions : report.kernels).size());
    span.start_us += report.timeline_us;
    report.timeline.push_back(span);
  }
  report.timeline_us += later.timeline_us;
  report.timeline_truncated = report.timeline_truncated || later.timeline_truncated;
}

}  // namespace

ProfileReport JoinPhases(ProfileReport prefill, ProfileReport token) {
  ProfileReport both = std::move(prefill);
  both.phases = {MarkPhase(both, kPrefillPhase), MarkPhase(token, kDecodePhase)};
  both.setting.warnings = WarningsOfBoth(both.setting.warnings, token.setting.warnings);
  both.setting.missed_deadlines += token.setting.missed_deadlines;
  both.setting.off_core_percent =
      std::max(both.setting.off_core_percent, token.setting.off_core_percent);
  both.total = SumOfTimes(both.total, token.total);
  both.unprofiled = SumOfTimes(both.unprofiled, token.unprofiled);
  both.on_core = SumOfTimes(both.on_core, token.on_core);
  both.overhead_p10_us += token.overhead_p10_us;
  both.peak_bytes = std::max(both.peak_bytes, token.peak_bytes);
  both.arena_bytes = std::max(both.arena_bytes, token.arena_bytes);
  for (const ProfileRow& row : token.kernels) both.token_bytes += row.moved_bytes;
  if (!token.ceilings.bandwidth.empty()) {
    both.token_bytes_per_us = token.ceilings.bandwidth.back().bytes_per_us;
  }
  AppendTimeline(both, token);
  for (const auto list : kRowLists) {
    (both.*list).insert((both.*list).end(), (token.*list).begin(), (token.*list).end());
  }
  return both;
}

ProfileReport PhaseOf(const ProfileReport& report, const ProfileReport::Phase& phase) {
  ProfileReport part = {.setting = report.setting,
                        .executor = report.executor,
                        .runs = phase.runs,
                        .isolated = report.isolated,
                        .total = phase.total,
                        .unprofiled = phase.unprofiled,
                        .has_counters = report.has_counters,
                        .ceilings = report.ceilings};
  for (const auto list : kRowLists) {
    std::copy_if((report.*list).begin(), (report.*list).end(), std::back_inserter(part.*list),
                 [&](const ProfileRow& row) { return row.phase == phase.name; });
  }
  return part;
}

}  // namespace lamina
