#include "platform/cpu_features.h"

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

namespace lamina::platform {
namespace {

CpuFeatures DetectCpuFeatures() {
  CpuFeatures features;
#if defined(__x86_64__)
  __builtin_cpu_init();  // A static initialiser may get here before the compiler's own has run.
  unsigned basic = 0;
  unsigned unused[3] = {};
  __get_cpuid(1, &unused[0], &unused[1], &basic, &unused[2]);
  features.avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                  __builtin_cpu_supports("bmi2") && (basic & bit_F16C) != 0;
  features.avx512 = features.avx2 && __builtin_cpu_supports("avx512f") &&
                    __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
                    __builtin_cpu_supports("avx512bw");
  features.avx512_vnni = features.avx512 && __builtin_cpu_supports("avx512vnni");
  // Not every compiler has names for the features of leaf 7, subleaf 1.
  unsigned newer = 0;
  __get_cpuid_count(7, 1, &newer, &unused[0], &unused[1], &unused[2]);
  features.avx_vnni = features.avx2 && (newer & (1U << 4)) != 0;
  // Intel's cores multiply no more bfloat16 in a cycle than float32, and some only half as many.
  features.avx512_bf16 = features.avx512 && __builtin_cpu_is("amd") && (newer & (1U << 5)) != 0;
  features.separate_adders = features.avx512 && __builtin_cpu_is("amd");
#elif defined(__aarch64__)
  // By number, since older C libraries lack HWCAP_ASIMDDP, HWCAP_ASIMDHP and HWCAP2_I8MM.
  features.neon = true;
  features.neon_dot = (getauxval(AT_HWCAP) & (1UL << 20)) != 0;
  features.neon_fp16 = (getauxval(AT_HWCAP) & (1UL << 10)) != 0;
  features.neon_i8mm = (getauxval(AT_HWCAP2) & (1UL << 13)) != 0;
#endif
  return features;
}

}  // namespace

const CpuFeatures& HostCpuFeatures() {
  // Asked once, since a virtual machine takes microseconds to answer.
  static const CpuFeatures kFeatures = DetectCpuFeatures();
  return kFeatures;
}

}  // namespace lamina::platform
