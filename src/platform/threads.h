#pragma once

#include <cstdint>
#include <span>
#include <system_error>
#include <vector>

// Where the calling thread runs, and for how long.
namespace lamina::platform {

// The cores in its affinity mask.
std::vector<int> AllowedCores();

[[nodiscard]] std::error_code RestrictToCores(std::span<const int> cores);

// -1 if it is not known.
int CurrentCore();

// Moves it to another of its cores, if it is on `core` and has another.
void LeaveCore(int core);

// How many forks lie between the first call and this process. No other thread survives one.
int ForkCount();

// The system's own id.
int CurrentThreadId();

// The time for which it has had a core. This takes a system call.
int64_t ThreadCpuNanoseconds();

// The time for which it has been ready without having a core; 0 if the system does not say.
double ThreadWaitedMicroseconds();

}  // namespace lamina::platform
