#include "platform/cgroups.h"

#include <algorithm>
#include <cstdlib>

#include "platform/system_files.h"

namespace lamina::platform {
namespace {

// Innermost first. A container may see its own group at the root, under a path that leads nowhere.
std::vector<std::string> CgroupFolders(const std::string& controller) {
  std::vector<std::string> folders;
  const std::string text = ReadSystemFile("/proc/self/cgroup");
  for (size_t start = 0; start < text.size();) {
    const size_t end = std::min(text.find('\n', start), text.size());
    const std::string line = text.substr(start, end - start);  // ID:CONTROLLERS:PATH
    start = end + 1;
    const size_t first = line.find(':');
    const size_t second = line.find(':', first + 1);
    if (second == std::string::npos) continue;
    const std::string controllers = line.substr(first + 1, second - first - 1);
    const bool is_version_1 = !controllers.empty();
    const bool listed = ("," + controllers + ",").find("," + controller + ",") != std::string::npos;
    if (is_version_1 && !listed) continue;
    const std::string root = is_version_1 ? "/sys/fs/cgroup/" + controller : "/sys/fs/cgroup";
    for (std::string path = line.substr(second + 1); path.size() > 1 && path[0] == '/';) {
      folders.push_back(root + path);
      path.resize(path.rfind('/'));
    }
    folders.push_back(root);
  }
  return folders;
}

std::optional<double> QuotaOfFolder(const std::string& folder) {
  // Version 2 has "QUOTA PERIOD" in one file, with "max" for none; version 1 has two, with -1.
  std::string text = ReadSystemFile(folder + "/cpu.max");
  if (text.empty()) {
    text = ReadSystemFile(folder + "/cpu.cfs_quota_us") + " " +
           ReadSystemFile(folder + "/cpu.cfs_period_us");
  }
  char* rest = nullptr;
  const int64_t quota = std::strtoll(text.c_str(), &rest, 10);
  const int64_t period = std::strtoll(rest, nullptr, 10);
  if (quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<double>(quota) / static_cast<double>(period);
}

}  // namespace

std::optional<double> CpuQuota() {
  std::optional<double> tightest;
  for (const std::string& folder : CgroupFolders("cpu")) {
    const std::optional<double> quota = QuotaOfFolder(folder);
    if (quota && (!tightest || *quota < *tightest)) tightest = quota;
  }
  return tightest;
}

double ThrottledMicroseconds() {
  double total = 0;
  for (const std::string& folder : CgroupFolders("cpu")) {
    const std::string path = folder + "/cpu.stat";
    total += static_cast<double>(ReadSystemNumber(path, "throttled_usec "));
    total += static_cast<double>(ReadSystemNumber(path, "throttled_time ")) / 1e3;
  }
  return total;
}

std::optional<int64_t> CgroupMemoryLimit() {
  std::optional<int64_t> tightest;
  for (const std::string& folder : CgroupFolders("memory")) {
    for (const char* file : {"/memory.max", "/memory.limit_in_bytes"}) {
      const int64_t limit = ReadSystemNumber(folder + file);  // "max" reads as 0.
      if (limit > 0 && (!tightest || limit < *tightest)) tightest = limit;
    }
  }
  return tightest;
}

}  // namespace lamina::platform
