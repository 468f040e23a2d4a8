#include "measure/machine.h"

#include "base/memory.h"
#include "platform/board.h"
#include "platform/cgroups.h"
#include "platform/threads.h"

namespace lamina {

MachineInfo DescribeMachine() {
  MachineInfo machine;
  machine.cpu = platform::CpuName();
  machine.system = platform::SystemName();
  machine.target = NativeTarget();
  machine.features = Processor::Native().features;
  for (const int core : platform::AllowedCores()) {
    machine.cores.push_back({core, platform::CoreCapacity(core)});
  }
  machine.quota_cores = platform::CpuQuota().value_or(0);
  machine.memory_bytes = MachineMemoryBytes();
  return machine;
}

}  // namespace lamina
