#include "platform/board.h"

#include <sys/utsname.h>

#include <algorithm>

#include "platform/system_files.h"

namespace lamina::platform {
namespace {

// The value on the first line of the form "key : value".
std::string CpuInfoValue(const std::string& info, const std::string& key) {
  const size_t line = ("\n" + info).find("\n" + key);
  const size_t colon = info.find(':', line);
  if (line == std::string::npos || colon == std::string::npos) return "";
  const std::string value = info.substr(colon + 1, info.find('\n', colon) - colon - 1);
  const size_t first = value.find_first_not_of(" \t");
  if (first == std::string::npos) return "";
  return value.substr(first, value.find_last_not_of(" \t") - first + 1);
}

std::string CoreFolder(int core) { return "/sys/devices/system/cpu/cpu" + std::to_string(core); }

}  // namespace

std::string CpuName() {
  const std::string info = ReadSystemFile("/proc/cpuinfo");
  // Most ARM kernels give no model name, but name the board or at least number the core's design.
  for (const char* key : {"model name", "Hardware", "Model"}) {
    std::string name = CpuInfoValue(info, key);
    if (!name.empty()) return name;
  }
  const std::string part = CpuInfoValue(info, "CPU part");
  if (part.empty()) return "unknown CPU";
  return "CPU " + part + " of implementer " + CpuInfoValue(info, "CPU implementer");
}

std::string SystemName() {
  utsname names{};
  if (uname(&names) != 0) return "";
  return std::string(names.sysname) + " " + names.release + " " + names.machine;
}

// The static agent is the same file on a phone and on a board, so the compiler cannot tell.
bool IsAndroid() {
  const std::vector<std::string> commands = ListSystemFolder("/system/bin");
  return std::find(commands.begin(), commands.end(), "setprop") != commands.end();
}

int32_t CoreCapacity(int core) {
  const int64_t capacity = ReadSystemNumber(CoreFolder(core) + "/cpu_capacity");
  if (capacity > 0) return static_cast<int32_t>(capacity);
  const int64_t kilohertz = ReadSystemNumber(CoreFolder(core) + "/cpufreq/cpuinfo_max_freq");
  return static_cast<int32_t>(kilohertz / 1000);
}

int CountBigCores(const std::vector<int>& cores) {
  // In-order cores have a fifth to just over half of a big one's capacity, and middle ones 70% or
  // more.
  constexpr double kLeastShare = 0.6;
  std::vector<int32_t> capacities(cores.size());
  std::transform(cores.begin(), cores.end(), capacities.begin(), CoreCapacity);
  const int32_t fastest =
      cores.empty() ? 0 : *std::max_element(capacities.begin(), capacities.end());
  return static_cast<int>(std::count_if(
      capacities.begin(), capacities.end(),
      [=](int32_t capacity) { return capacity == 0 || capacity >= kLeastShare * fastest; }));
}

int64_t ThermalThrottleCount(int core) {
  return ReadSystemNumber(CoreFolder(core) + "/thermal_throttle/core_throttle_count");
}

int64_t ActiveCpuCoolers() {
  int64_t active = 0;
  for (const std::string& name : ListSystemFolder("/sys/class/thermal")) {
    if (!name.starts_with("cooling_device")) continue;
    const std::string folder = "/sys/class/thermal/" + name;
    const bool slows_cpu = ReadSystemFile(folder + "/type").find("cpufreq") != std::string::npos;
    if (slows_cpu && ReadSystemNumber(folder + "/cur_state") > 0) ++active;
  }
  return active;
}

bool KernelKeepsTimeWithTsc() {
  return ReadSystemFile("/sys/devices/system/clocksource/clocksource0/current_clocksource")
      .starts_with("tsc");
}

}  // namespace lamina::platform
