#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/processor.h"

namespace lamina {

struct Core {
  int32_t id = 0;
  // The scheduler's capacity or, failing that, the highest frequency in MHz; 0 if neither is
  // known. It is only compared between cores.
  int32_t capacity = 0;
};

struct MachineInfo {
  std::string cpu;     // The model name.
  std::string system;  // Such as "Linux 6.1.0 x86_64".
  Target target = Target::kGeneric;
  std::vector<Core> cores;  // Those that the process may use.
  double quota_cores = 0;   // The cgroup's CPU quota. 0: none.
  int64_t memory_bytes = 0;
  std::vector<std::string> devices;  // Accelerators, by name. Whoever opens one adds it.
  int64_t image_width_limit = 0;     // Of the GPU's textures, in texels. 0: no GPU is known.
  int64_t image_height_limit = 0;
  int64_t features = -1;  // As Processor has them. -1: not known, so the target's usual ones.

  Processor processor() const {
    return features < 0 ? Processor::Usual(target)
                        : Processor{target, static_cast<uint32_t>(features)};
  }
};

MachineInfo DescribeMachine();

}  // namespace lamina
