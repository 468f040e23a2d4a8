#include "kernels/cpu/quantized/dot.h"

#include <cstdlib>

#include "platform/cpu_features.h"

namespace lamina::cpu {

bool HasAvx512Vnni() { return platform::HostCpuFeatures().avx512_vnni; }
bool HasAvxVnni() { return platform::HostCpuFeatures().avx_vnni; }
bool HasArmDotProduct() { return platform::HostCpuFeatures().neon_dot; }
bool HasArmByteMatrices() { return HasArmDotProduct() && platform::HostCpuFeatures().neon_i8mm; }

bool MayUseEngine(bool (*usable)()) {
  return usable == nullptr || (std::getenv("LAMINA_NO_DOT_PRODUCT") == nullptr && usable());
}

const DotEngine& ChooseDotEngine(Target isa) {
  for (const DotEngine& engine : SelectDotRoutines(isa).engines) {
    if (MayUseEngine(engine.usable)) return engine;
  }
  return ChooseDotEngine(Target::kX86V3);  // Only AVX-512 has no engine that always works.
}

}  // namespace lamina::cpu
