#include "kernels/cpu/quantized/dot.h"

#include <cstdlib>

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

namespace lamina::cpu {

#if defined(__x86_64__)

bool HasAvx512Vnni() { return __builtin_cpu_supports("avx512vnni"); }

bool HasAvxVnni() {
  // Asked once, since a virtual machine takes microseconds to answer.
  static const bool kPresent = [] {
    unsigned features = 0;
    unsigned unused[3] = {};
    return __get_cpuid_count(7, 1, &features, &unused[0], &unused[1], &unused[2]) != 0 &&
           (features & (1U << 4)) != 0;
  }();
  return kPresent;
}

#elif defined(__aarch64__)

bool HasArmDotProduct() { return (getauxval(AT_HWCAP) & (1UL << 20)) != 0; }

#endif

const DotEngine& ChooseDotEngine(Target isa) {
  const bool optional_allowed = std::getenv("LAMINA_NO_DOT_PRODUCT") == nullptr;
  for (const DotEngine& engine : SelectDotRoutines(isa).engines) {
    if (engine.usable == nullptr || (optional_allowed && engine.usable())) return engine;
  }
  return ChooseDotEngine(Target::kX86V3);  // Only AVX-512 has no engine that always works.
}

}  // namespace lamina::cpu
