#include "base/cpu_limits.h"

#include <sched.h>

#include <algorithm>
#include <cstdlib>
#include <sstream>

#include "base/error.h"
#include "base/file.h"

namespace lamina {
namespace {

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

std::vector<int> AllowedCores() {
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof(mask), &mask) != 0) return {0};
  std::vector<int> cores;
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &mask)) cores.push_back(core);
  }
  return cores;
}

void PinThread(std::span<const int> cores) {
  cpu_set_t mask;
  CPU_ZERO(&mask);
  for (const int core : cores) {
    if (core < 0 || core >= CPU_SETSIZE) ThrowInvalid("there is no core {}", core);
    CPU_SET(core, &mask);
  }
  if (sched_setaffinity(0, sizeof(mask), &mask) != 0) {
    ThrowInvalid("cannot run on the chosen cores: {}", SystemErrorText());
  }
}

std::vector<std::string> CpuCgroupFolders() {
  std::vector<std::string> folders;
  std::istringstream lines(ReadSystemFile("/proc/self/cgroup"));
  for (std::string line; std::getline(lines, line);) {  // ID:CONTROLLERS:PATH
    const size_t first = line.find(':');
    const size_t second = line.find(':', first + 1);
    if (second == std::string::npos) continue;
    const std::string controllers = line.substr(first + 1, second - first - 1);
    const bool has_cpu = ("," + controllers + ",").find(",cpu,") != std::string::npos;
    if (!controllers.empty() && !has_cpu) continue;
    const std::string root = has_cpu ? "/sys/fs/cgroup/cpu" : "/sys/fs/cgroup";
    for (std::string path = line.substr(second + 1); path.size() > 1 && path[0] == '/';) {
      folders.push_back(root + path);
      path.resize(path.rfind('/'));
    }
    folders.push_back(root);
  }
  return folders;
}

std::optional<double> CpuQuota(const std::vector<std::string>& cgroup_folders) {
  std::optional<double> tightest;
  for (const std::string& folder : cgroup_folders) {
    const std::optional<double> quota = QuotaOfFolder(folder);
    if (quota && (!tightest || *quota < *tightest)) tightest = quota;
  }
  return tightest;
}

int DefaultThreadCount() {
  const auto cores = static_cast<double>(AllowedCores().size());
  // A fractional quota rounds down: a thread more would be throttled in the middle of a kernel.
  return std::max(1, static_cast<int>(std::min(cores, CpuQuota().value_or(cores))));
}

}  // namespace lamina
