#include "measure/machine.h"

#include <sys/utsname.h>

#include <algorithm>
#include <cstdlib>

#include "base/cpu_limits.h"
#include "base/file.h"
#include "base/format.h"
#include "base/memory.h"

namespace lamina {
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

std::string CpuName() {
  const std::string info = ReadSystemFile("/proc/cpuinfo");
  // Most ARM kernels give no model name, but name the board or at least number the core's design.
  for (const char* key : {"model name", "Hardware", "Model"}) {
    std::string name = CpuInfoValue(info, key);
    if (!name.empty()) return name;
  }
  const std::string part = CpuInfoValue(info, "CPU part");
  if (part.empty()) return "unknown CPU";
  return fmt::format("CPU {} of implementer {}", part, CpuInfoValue(info, "CPU implementer"));
}

int32_t CoreCapacity(int core) {
  const auto read = [core](std::string_view file) {
    const std::string path = fmt::format("/sys/devices/system/cpu/cpu{}/{}", core, file);
    return std::strtoll(ReadSystemFile(path).c_str(), nullptr, 10);
  };
  const int64_t capacity = read("cpu_capacity");
  return static_cast<int32_t>(capacity > 0 ? capacity : read("cpufreq/cpuinfo_max_freq") / 1000);
}

}  // namespace

MachineInfo DescribeMachine() {
  MachineInfo machine;
  machine.cpu = CpuName();
  utsname names{};
  if (uname(&names) == 0) {
    machine.system = Join({names.sysname, names.release, names.machine}, " ");
  }
  machine.target = NativeTarget();
  for (const int core : AllowedCores()) machine.cores.push_back({core, CoreCapacity(core)});
  machine.quota_cores = CpuQuota().value_or(0);
  machine.memory_bytes = MachineMemoryBytes();
  return machine;
}

}  // namespace lamina
