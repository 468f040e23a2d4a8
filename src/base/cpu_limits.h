#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

namespace lamina {

// The cores in the calling thread's affinity mask.
std::vector<int> AllowedCores();

// Restricts the calling thread to `cores`, or throws.
void PinThread(std::span<const int> cores);

// The folders of this process's CPU cgroup and its ancestors, innermost first, for both versions.
std::vector<std::string> CpuCgroupFolders();

// The tightest CPU quota among `cgroup_folders`, in cores.
std::optional<double> CpuQuota(const std::vector<std::string>& cgroup_folders = CpuCgroupFolders());

// As many threads as the affinity mask and the quota can keep running.
int DefaultThreadCount();

}  // namespace lamina
