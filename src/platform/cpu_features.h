#pragma once

namespace lamina::platform {

// What a processor can run, and its operating system allows.
struct CpuFeatures {
  bool avx2 = false;    // With FMA and BMI2.
  bool avx512 = false;  // F, VL, DQ and BW, and all that `avx2` stands for.
  bool avx512_vnni = false;
  bool avx512_bf16 = false;
  bool avx_vnni = false;
  bool separate_adders = false;  // For AVX-512, beside the units that multiply and add.

  bool neon = false;
  bool neon_dot = false;   // SDOT and UDOT.
  bool neon_i8mm = false;  // SMMLA and its like.
  bool neon_fp16 = false;  // Arithmetic on vectors of float16.
};

// Those of the processor that runs this code.
const CpuFeatures& HostCpuFeatures();

}  // namespace lamina::platform
