#include "report/profile/grouping.h"

#include <algorithm>
#include <map>

#include "base/checked.h"
#include "measure/statistics.h"
#include "report/profile/blocks.h"
#include "report/profile/columns.h"
#include "report/profile/layer_names.h"
#include "report/profile/phases.h"
#include "text/text.h"

namespace lamina {
namespace {

void AddField(double& sum, double value) { sum += value; }
void AddField(int64_t& sum, int64_t value) { sum = CheckedAdd(sum, value); }

void AddField(std::optional<double>& sum, const std::optional<double>& value) {
  if (value) sum = sum.value_or(0) + *value;
}

template <typename Sequence>
void AddField(Sequence& sum, const Sequence& items) {
  sum.insert(sum.end(), items.begin(), items.end());
}

template <typename Field>
void MergeField(Merging merging, Field& merged, const Field& value) {
  if (merging == Merging::kSum) {
    AddField(merged, value);
  } else if (merging == Merging::kLargest) {
    merged = std::max(merged, value);
  } else if (merged != value) {
    merged = Field();
  }
}

void AddRowTo(ProfileRow& sum, const ProfileRow& row) {
  for (const ProfileColumn& column : ProfileColumns()) {
    std::visit([&](auto field) { MergeField(column.merging, sum.*field, row.*field); },
               column.field);
  }
  for (const auto& [counter, count] : row.counters) sum.counters[counter] += count;
  sum.samples_us.resize(std::max(sum.samples_us.size(), row.samples_us.size()));
  for (size_t run = 0; run < row.samples_us.size(); ++run) {
    sum.samples_us[run] += row.samples_us[run];
  }
}

void SortBySlowest(std::vector<ProfileRow>& rows) {
  std::stable_sort(rows.begin(), rows.end(),
                   [](const ProfileRow& a, const ProfileRow& b) { return a.time_us > b.time_us; });
}

// In the order in which the keys first appear.
std::vector<ProfileRow> MergeByKey(const std::vector<ProfileRow>& rows,
                                   const std::vector<std::string>& keys) {
  std::map<std::string_view, std::vector<const ProfileRow*>> members;
  std::vector<std::string_view> order;
  for (size_t i = 0; i < rows.size(); ++i) {
    std::vector<const ProfileRow*>& group = members[keys[i]];
    if (group.empty()) order.push_back(keys[i]);
    group.push_back(&rows[i]);
  }
  std::vector<ProfileRow> merged;
  merged.reserve(order.size());
  for (const std::string_view key : order) {
    merged.push_back(MergeRows(std::string(key), members[key]));
  }
  return merged;
}

std::vector<ProfileRow> RowsByOp(const std::vector<ProfileRow>& kernels) {
  std::vector<std::string> ops;
  ops.reserve(kernels.size());
  for (const ProfileRow& row : kernels) ops.push_back(row.op.empty() ? row.kernel : row.op);
  std::vector<ProfileRow> rows = MergeByKey(kernels, ops);
  SortBySlowest(rows);
  return rows;
}

// What is no role of the model, such as "(3 others)", comes last.
std::vector<ProfileRow> RowsByBlock(const std::vector<ProfileRow>& kernels) {
  std::vector<ProfileRow> rows = MergeByKey(kernels, RowBlocks(kernels));
  std::stable_partition(rows.begin(), rows.end(),
                        [](const ProfileRow& row) { return !row.name.starts_with('('); });
  return rows;
}

std::vector<ProfileRow> GroupedRows(const ProfileReport& report, const RenderOptions& options) {
  switch (options.by) {
    case GroupBy::kOp:
      return RowsByOp(report.kernels);
    case GroupBy::kModule:
      return MergeByKey(report.kernels, RowModules(report.kernels, options.module_depth));
    case GroupBy::kBlock:
      return RowsByBlock(report.kernels);
    case GroupBy::kFunction:
      if (report.functions.empty()) ThrowInvalid("this profile has no times by function");
      return report.functions;
    case GroupBy::kInstruction: {
      if (report.instructions.empty()) {
        ThrowInvalid("this profile has no times by instruction: ask for them when profiling");
      }
      std::vector<ProfileRow> rows = report.instructions;
      SortBySlowest(rows);
      return rows;
    }
    case GroupBy::kKernel:
      break;
  }
  return report.kernels;
}

}  // namespace

ProfileRow MergeRows(std::string name, std::span<const ProfileRow* const> rows) {
  ProfileRow sum;
  if (!rows.empty()) {
    sum = *rows[0];
    for (const ProfileRow* row : rows.subspan(1)) AddRowTo(sum, *row);
  }
  for (const ProfileColumn& column : ProfileColumns()) {
    if (column.merging != Merging::kNone) continue;
    std::visit([&sum](auto field) { sum.*field = {}; }, column.field);
  }
  sum.name = std::move(name);
  if (rows.size() > 1) sum.time.reset();
  if (!sum.samples_us.empty()) sum.time = Summarize(sum.samples_us);
  return sum;
}

std::vector<std::string> ShortKernelNames(const std::vector<ProfileRow>& kernels) {
  std::vector<std::string> names;
  names.reserve(kernels.size());
  for (const ProfileRow& row : kernels) names.push_back(row.calls > 0 ? row.name : "");
  return ShortenNames(names);
}

std::vector<std::string> RowModules(const std::vector<ProfileRow>& kernels, int depth) {
  std::vector<std::string> names;
  names.reserve(kernels.size());
  for (const ProfileRow& row : kernels) {
    const std::string& path = row.scope.empty() ? row.name : row.scope;
    names.push_back((row.layers.empty() && row.scope.empty()) || row.calls <= 0 ? "" : path);
  }
  std::vector<std::string> modules = ModulePaths(names, depth);
  for (size_t i = 0; i < kernels.size(); ++i) {
    if (kernels[i].calls <= 0) modules[i] = "(not run)";
    if (modules[i].empty()) modules[i] = kernels[i].layers.empty() ? "(inserted)" : "(top level)";
  }
  return modules;
}

std::vector<std::string> RowBlocks(const std::vector<ProfileRow>& kernels) {
  // The two phases of a decoder share the rows.
  const bool is_phase = !kernels.empty() && !kernels[0].phase.empty();
  return RowRoles(kernels, is_phase ? kMostBlockRows / 2 : kMostBlockRows);
}

std::vector<ProfileRow> SelectRows(const ProfileReport& report, const RenderOptions& options) {
  if (!report.phases.empty()) {
    std::vector<ProfileRow> all;
    for (const ProfileReport::Phase& phase : report.phases) {
      AddField(all, SelectRows(PhaseOf(report, phase), options));
    }
    return all;
  }
  if (options.top < 0) ThrowInvalid("top is {}, but must not be negative", options.top);
  std::vector<ProfileRow> rows = GroupedRows(report, options);
  if (options.top == 0) return rows;
  SortBySlowest(rows);
  if (std::ssize(rows) <= options.top) return rows;
  std::vector<const ProfileRow*> rest;
  int64_t ran = 0;
  for (size_t i = options.top; i < rows.size(); ++i) {
    rest.push_back(&rows[i]);
    ran += rows[i].calls > 0 ? 1 : 0;
  }
  ProfileRow others = MergeRows("(" + Plural(ran, "other") + ")", rest);
  rows.resize(options.top);
  rows.push_back(std::move(others));
  return rows;
}

double OverheadUs(const ProfileReport& report, const std::vector<ProfileRow>& rows) {
  if (report.isolated) return 0;
  double sum = 0;
  for (const ProfileRow& row : rows) sum += row.time_us;
  return std::max(report.total.mean_us - sum, 0.0);
}

std::optional<double> RooflineFraction(const ProfileRow& row) {
  if (row.floor_us <= 0 || row.time_us <= 0) return std::nullopt;
  return row.floor_us / row.time_us;
}

std::optional<double> BandwidthFraction(const ProfileRow& row) {
  if (row.phase.empty() || row.memory_floor_us <= 0 || row.time_us <= 0) return std::nullopt;
  return row.memory_floor_us / row.time_us;
}

std::string_view RooflineBound(const ProfileRow& row) {
  if (row.floor_us <= 0) return "";
  return row.compute_floor_us >= row.memory_floor_us ? "compute" : "memory";
}

const ProfileRow* PeakRow(const std::vector<ProfileRow>& rows) {
  const ProfileRow* peak = nullptr;
  for (const ProfileRow& row : rows) {
    if (row.live_bytes > (peak != nullptr ? peak->live_bytes : 0)) peak = &row;
  }
  return peak;
}

}  // namespace lamina
