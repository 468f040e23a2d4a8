#include "report/profile/blocks.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/format.h"
#include "report/profile/layer_names.h"
#include "text/text.h"

namespace lamina {
namespace {

// Where names say nothing, layers that do the same to tensors of one shape count as one role.
std::string RoleByShape(const ProfileRow& row) {
  std::vector<std::string> dims;
  dims.reserve(row.output_shape.size());
  for (const int64_t dim : row.output_shape) dims.push_back(std::to_string(dim));
  const std::string& op = row.op.empty() ? row.kernel : row.op;
  return dims.empty() ? op : op + " " + Join(dims, "x");
}

void MergeQuickest(const std::vector<ProfileRow>& kernels, size_t most,
                   std::vector<std::string>& roles) {
  std::map<std::string, double> times_us;
  for (size_t i = 0; i < roles.size(); ++i) {
    times_us[roles[i]] += kernels[i].time ? kernels[i].time->median_us : kernels[i].time_us;
  }
  if (times_us.size() <= most) return;
  std::vector<std::pair<std::string, double>> by_time(times_us.begin(), times_us.end());
  std::stable_sort(by_time.begin(), by_time.end(),
                   [](const auto& a, const auto& b) { return a.second > b.second; });
  std::set<std::string> quickest;
  for (size_t rank = most - 1; rank < by_time.size(); ++rank) quickest.insert(by_time[rank].first);
  const std::string rest = "(" + Plural(std::ssize(quickest), "other") + ")";
  for (std::string& role : roles) {
    if (quickest.contains(role)) role = rest;
  }
}

}  // namespace

std::vector<std::string> RowRoles(const std::vector<ProfileRow>& kernels, size_t most) {
  std::vector<std::string> paths;
  paths.reserve(kernels.size());
  for (const ProfileRow& row : kernels) paths.push_back(row.scope.empty() ? row.name : row.scope);
  std::vector<std::string> roles = RolePaths(paths);
  for (size_t i = 0; i < roles.size(); ++i) {
    if (roles[i].empty()) roles[i] = RoleByShape(kernels[i]);
    if (kernels[i].kernel == "view") roles[i] = "(views)";
    if (kernels[i].calls <= 0) roles[i] = "(not run)";
  }
  MergeQuickest(kernels, most, roles);
  return roles;
}

}  // namespace lamina
