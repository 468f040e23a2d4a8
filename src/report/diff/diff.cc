#include "report/diff/diff.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <set>

#include "base/checked.h"
#include "measure/statistics.h"
#include "text/text.h"

namespace lamina {
namespace {

constexpr double kLeastNoise = 0.02;
constexpr double kLeastRowChange = 0.10;  // Single rows move more than totals do.
constexpr double kLeastRowShare = 0.002;  // Of the total, for a change to be worth naming.

// Quantisers keep the names of layers and tensors, but add these.
std::string_view LayerKey(std::string_view id) {
  for (const std::string_view suffix : {"_quant", "_quantized", "_QuantizeLinear_Input"}) {
    if (id.ends_with(suffix)) id.remove_suffix(suffix.size());
  }
  return id;
}

bool IsConversion(const ProfileRow& row) {
  return row.op.ends_with("uantizeLinear") || row.op == "Cast" ||
         (row.layers.empty() && !row.cause.empty());
}

bool ComputesInInt8(const ProfileRow& row) {
  return row.compute_dtype.ends_with("int8") && row.flops > 0 && !IsConversion(row);
}

// Disturbances only ever add time, so a fast run says most about the program. The very fastest is
// too much a matter of luck.
double SteadyTime(const Summary& time) { return time.p10_us; }

double SteadyTime(const ProfileRow& row) {
  // A branch that is taken now and then has no typical time.
  return row.time && row.calls == std::round(row.calls) ? SteadyTime(*row.time) : row.time_us;
}

// How far that may be off, judged by how closely the faster runs agree.
double SteadyTimeDoubt(const Summary& time) {
  return time.p10_us - time.min_us + (time.median_us - time.p10_us) / 4;
}

struct TimeEstimate {
  double time_us = 0;
  double noise = 0;
};

// Each row is taken at its own steady time, since a short row escapes disturbance far more often
// than a whole run does. Time on the core is free of other processes' turns even where rows are
// not.
TimeEstimate EstimateTotal(const ProfileReport& report, bool on_core) {
  if (report.total.min_us <= 0) return {report.total.mean_us, 0};  // A file with only the means.
  double time_us = report.overhead_p10_us;
  double doubt_us = 0;
  for (const ProfileRow& row : report.kernels) {
    time_us += SteadyTime(row);
    if (row.time) doubt_us += SteadyTimeDoubt(*row.time);
  }
  if (on_core) {
    const double whole_us = SteadyTime(report.on_core);
    return {std::min(time_us, whole_us), Fraction(SteadyTimeDoubt(report.on_core), whole_us)};
  }
  const double off_core = std::clamp(report.setting.off_core_percent / 100, 0.0, 0.99);
  return {time_us, std::max(Fraction(doubt_us, time_us), off_core / (1 - off_core))};
}

// The larger of the two loops' changes. They say nothing of drift between two kinds of CPU.
double MachineDrift(const Setting& before, const Setting& after) {
  if (before.machine.cpu != after.machine.cpu) return 0;
  double drift = 0;
  for (const auto loop : {&Setting::calibration, &Setting::load_calibration}) {
    const double ratio = Fraction(SteadyTime(after.*loop), SteadyTime(before.*loop));
    if (ratio > 0 && std::abs(ratio - 1) > std::abs(drift)) drift = ratio - 1;
  }
  return drift;
}

// A model may suffer anything from none to all of the machine's drift, depending on what limits
// it. This is the change nearest to zero that fits.
double ChangeBeyondDrift(double before, double after, double drift) {
  if (before <= 0) return 0;
  const double raw = after / before - 1;
  const double corrected = after / before / (1 + drift) - 1;
  return std::clamp(0.0, std::min(raw, corrected), std::max(raw, corrected));
}

DiffVerdict Judge(double change, double threshold) {
  if (change > threshold) return DiffVerdict::kSlower;
  return 1 + change < 1 / (1 + threshold) ? DiffVerdict::kFaster : DiffVerdict::kSame;
}

// Rows of the old and the new profile.
using RowPair = std::array<std::vector<const ProfileRow*>, 2>;

// Joins rows into groups, so that each layer that both profiles compute is in one group.
std::vector<RowPair> MatchRows(const ProfileReport& before, const ProfileReport& after) {
  std::vector<const ProfileRow*> rows;
  std::array<std::set<std::string_view>, 2> computed;
  for (const size_t side : {0, 1}) {
    for (const ProfileRow& row : (side == 0 ? before : after).kernels) {
      rows.push_back(&row);
      for (const std::string& id : row.layers) computed[side].insert(LayerKey(id));
    }
  }
  std::vector<size_t> parent(rows.size());
  std::iota(parent.begin(), parent.end(), 0);
  const auto root = [&parent](size_t row) {
    while (parent[row] != row) row = parent[row] = parent[parent[row]];
    return row;
  };
  std::map<std::string_view, size_t> first_row;
  const auto join = [&](size_t row, std::string_view key) {
    const size_t other = root(first_row.emplace(key, row).first->second);
    parent[root(row)] = other;
  };
  const auto join_by_layers = [&](size_t row, const std::vector<std::string>& ids) {
    bool joined = false;
    for (const std::string& id : ids) {
      const std::string_view key = LayerKey(id);
      if (!computed[0].contains(key) || !computed[1].contains(key)) continue;
      join(row, key);
      joined = true;
    }
    return joined;
  };
  for (size_t row = 0; row < rows.size(); ++row) {
    if (join_by_layers(row, rows[row]->layers)) continue;
    if (!IsConversion(*rows[row]) && join_by_layers(row, rows[row]->shared_layers)) continue;
    join(row, rows[row]->name);
  }

  std::map<size_t, size_t> group_of_root;
  std::vector<RowPair> groups;
  for (size_t row = 0; row < rows.size(); ++row) {
    if (rows[row]->calls <= 0) continue;
    const size_t group = group_of_root.emplace(root(row), groups.size()).first->second;
    if (group == groups.size()) groups.emplace_back();
    groups[group][row < before.kernels.size() ? 0 : 1].push_back(rows[row]);
  }
  return groups;
}

DiffGroup::Side SumSide(const std::vector<const ProfileRow*>& rows) {
  DiffGroup::Side side;
  for (const ProfileRow* row : rows) {
    side.rows.push_back(row->name);
    if (std::find(side.kernels.begin(), side.kernels.end(), row->kernel) == side.kernels.end()) {
      side.kernels.push_back(row->kernel);
    }
    side.time_us += SteadyTime(*row);
    side.flops += row->flops;
    side.live_bytes = std::max(side.live_bytes, row->live_bytes);
    side.workspace_bytes = std::max(side.workspace_bytes, row->workspace_bytes);
    side.constant_bytes = CheckedAdd(side.constant_bytes, row->constant_bytes);
  }
  return side;
}

// `quantised_side` is set when just one of the profiles is of a quantised model.
DiffGroup::Kind KindOfGroup(const RowPair& pair, std::optional<size_t> quantised_side) {
  const auto all = [](const std::vector<const ProfileRow*>& rows, const auto& holds) {
    return std::all_of(rows.begin(), rows.end(), [&](auto* row) { return holds(*row); });
  };
  if (all(pair[0], IsConversion) && all(pair[1], IsConversion)) return DiffGroup::Kind::kConversion;
  if (pair[0].empty()) return DiffGroup::Kind::kAdded;
  if (pair[1].empty()) return DiffGroup::Kind::kRemoved;
  const auto in_float = [](const ProfileRow& row) {
    return row.compute_dtype.find("float") != std::string::npos || IsConversion(row);
  };
  if (quantised_side && all(pair[*quantised_side], in_float))
    return DiffGroup::Kind::kFloatFallback;
  return DiffGroup::Kind::kMatched;
}

std::optional<size_t> QuantisedSide(const ProfileReport& before, const ProfileReport& after) {
  const auto is_quantised = [](const ProfileReport& report) {
    return std::any_of(report.kernels.begin(), report.kernels.end(), [](const ProfileRow& row) {
      return ComputesInInt8(row) || row.op.ends_with("uantizeLinear");
    });
  };
  if (is_quantised(before) == is_quantised(after)) return std::nullopt;
  return is_quantised(before) ? 0 : 1;
}

DiffGroup MakeGroup(const RowPair& pair, std::optional<size_t> quantised_side) {
  DiffGroup group = {.kind = KindOfGroup(pair, quantised_side),
                     .before = SumSide(pair[0]),
                     .after = SumSide(pair[1])};
  const std::vector<const ProfileRow*>& named = pair[pair[1].empty() ? 0 : 1];
  group.name = (*std::max_element(named.begin(), named.end(), [](auto* a, auto* b) {
                 return a->time_us < b->time_us;
               }))->name;
  std::set<std::string_view> listed;
  for (const std::vector<const ProfileRow*>& rows : pair) {
    for (const ProfileRow* row : rows) {
      for (const std::string& id : row->layers) {
        if (listed.insert(id).second) group.layers.push_back(id);
      }
    }
  }
  return group;
}

DiffVerdict JudgeGroup(const RowPair& pair, const DiffGroup& group, const DiffReport& diff) {
  const double before = group.before.time_us;
  const double after = group.after.time_us;
  if (std::abs(after - before) < kLeastRowShare * diff.before.time_us) return DiffVerdict::kSame;
  if (before <= 0 || after <= 0)
    return after > before ? DiffVerdict::kSlower : DiffVerdict::kFaster;
  double noise = std::max(kLeastRowChange, diff.noise);
  for (const std::vector<const ProfileRow*>& rows : pair) {
    double spread_us = 0;
    double time_us = 0;
    for (const ProfileRow* row : rows) {
      // Not from the median, which on a busy machine holds other processes' turns.
      if (row->time) spread_us += 2 * (row->time->p10_us - row->time->min_us);
      time_us += SteadyTime(*row);
    }
    noise = std::max(noise, Fraction(spread_us, time_us));
  }
  if (diff.verdict == DiffVerdict::kSame && diff.after.time_us > 0 && diff.before.time_us > 0) {
    // What the total's change is not blamed for, no row is either.
    const double shared = diff.after.time_us / diff.before.time_us - 1;
    if (Judge(ChangeBeyondDrift(before, after, shared), noise) == DiffVerdict::kSame) {
      return DiffVerdict::kSame;
    }
  }
  return Judge(ChangeBeyondDrift(before, after, diff.machine_drift), noise);
}

DiffReport::Side SideOf(const ProfileReport& report, const TimeEstimate& total) {
  return {.model = report.setting.model,
          .time_us = total.time_us,
          .peak_bytes = report.peak_bytes,
          .arena_bytes = report.arena_bytes,
          .constant_bytes = report.constant_bytes};
}

void WarnOfUnlikeSettings(const ProfileReport& before, const ProfileReport& after,
                          std::vector<std::string>& warnings) {
  const auto compare = [&](std::string_view what, const auto& old_value, const auto& new_value) {
    if (old_value == new_value) return;
    warnings.push_back(
        fmt::format("the profiles differ in {}: {} before, {} after", what, old_value, new_value));
  };
  compare("CPU", before.setting.machine.cpu, after.setting.machine.cpu);
  compare("threads", before.setting.threads, after.setting.threads);
  compare("executor", before.executor, after.executor);
  compare("period_ms", before.setting.period_ms, after.setting.period_ms);
  compare("isolation", before.isolated, after.isolated);
  const auto inputs_of = [](const Setting& setting) { return Join(setting.input_shapes, " "); };
  const bool was_assumed =
      !before.setting.assumed_shapes.empty() || !after.setting.assumed_shapes.empty();
  if (was_assumed && !before.setting.input_shapes.empty() && !after.setting.input_shapes.empty()) {
    compare("input shapes, which were assumed", inputs_of(before.setting),
            inputs_of(after.setting));
  }
}

void CheckLimit(double limit, DiffReport& diff) {
  if (diff.verdict == DiffVerdict::kSlower && diff.change > limit) {
    const auto worst = std::find_if(diff.groups.begin(), diff.groups.end(), [](const auto& group) {
      return group.verdict == DiffVerdict::kSlower;
    });
    diff.failures.push_back(fmt::format(
        "time grew by {}, which is over {:.3g}%{}", FormatPercent(diff.change), 100 * limit,
        worst == diff.groups.end() ? "" : fmt::format(", most of all in '{}'", worst->name)));
  } else if (diff.noise > limit) {
    diff.warnings.push_back(fmt::format(
        "the noise is above the limit, so a slowdown of under {} would pass: take more runs, or "
        "use a quieter machine",
        FormatPercent(diff.noise)));
  }
  const int64_t before = diff.before.peak_bytes;
  const int64_t after = diff.after.peak_bytes;
  if (before > 0 && static_cast<double>(after) > static_cast<double>(before) * (1 + limit)) {
    diff.failures.push_back(fmt::format("peak memory grew from {} to {}, which is over {:.3g}%",
                                        FormatBytes(before), FormatBytes(after), 100 * limit));
  }
}

}  // namespace

DiffReport DiffProfiles(const ProfileReport& before, const ProfileReport& after,
                        const DiffOptions& options) {
  if (options.fail_above && !(*options.fail_above >= 0)) {
    ThrowInvalid("the limit for a diff must not be negative");
  }
  const bool on_core = before.on_core.p10_us > 0 && after.on_core.p10_us > 0;
  const TimeEstimate old_total = EstimateTotal(before, on_core);
  const TimeEstimate new_total = EstimateTotal(after, on_core);
  DiffReport diff = {.before = SideOf(before, old_total), .after = SideOf(after, new_total)};
  diff.fail_above = options.fail_above;
  diff.machine_drift = MachineDrift(before.setting, after.setting);
  diff.change = ChangeBeyondDrift(old_total.time_us, new_total.time_us, diff.machine_drift);
  diff.noise = std::max({kLeastNoise, old_total.noise, new_total.noise});
  diff.verdict = Judge(diff.change, diff.noise);
  WarnOfUnlikeSettings(before, after, diff.warnings);

  const std::optional<size_t> quantised_side = QuantisedSide(before, after);
  bool any_matched = false;
  for (const RowPair& pair : MatchRows(before, after)) {
    DiffGroup& group = diff.groups.emplace_back(MakeGroup(pair, quantised_side));
    group.verdict = JudgeGroup(pair, group, diff);
    any_matched = any_matched || (!pair[0].empty() && !pair[1].empty());
  }
  if (!any_matched && !diff.groups.empty()) {
    diff.warnings.emplace_back("the profiles share no layer, so only their totals compare");
  }
  std::stable_sort(diff.groups.begin(), diff.groups.end(), [](const auto& a, const auto& b) {
    const auto rank = [](const DiffGroup& group) {
      return std::pair(group.verdict != DiffVerdict::kSame,
                       std::abs(group.after.time_us - group.before.time_us));
    };
    return rank(a) > rank(b);
  });
  if (options.fail_above) CheckLimit(*options.fail_above, diff);
  return diff;
}

}  // namespace lamina
