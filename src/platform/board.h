#pragma once

#include <cstdint>
#include <string>
#include <vector>

// What the system says about the machine's make and state.
namespace lamina::platform {

std::string CpuName();

// Such as "Linux 6.1.0 x86_64".
std::string SystemName();

bool IsAndroid();

// The scheduler's capacity or, failing that, the highest frequency in MHz; 0 if neither is known.
int32_t CoreCapacity(int core);
// How many of `cores` are not little beside the fastest of them.
int CountBigCores(const std::vector<int>& cores);

// The times since booting that `core` was slowed for heat. Only x86 counts them.
int64_t ThermalThrottleCount(int core);

// ARM boards count no such events, but show which of their cooling measures are in force.
int64_t ActiveCpuCoolers();

// If so, x86's time-stamp counter is steady, and the same on all cores.
bool KernelKeepsTimeWithTsc();

}  // namespace lamina::platform
