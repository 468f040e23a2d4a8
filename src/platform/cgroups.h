#pragma once

#include <cstdint>
#include <optional>

// The limits that cgroups of either version put on this process. They nest, as in systemd's units,
// so each function looks at the process's own group and at all of its ancestors.
namespace lamina::platform {

// The tightest quota, in cores.
std::optional<double> CpuQuota();

// The time for which quotas have held the groups back so far.
double ThrottledMicroseconds();

// The tightest limit, in bytes.
std::optional<int64_t> CgroupMemoryLimit();

}  // namespace lamina::platform
