#pragma once

#include <span>

#include "base/placement.h"

// Vector code lives in files named *_simd.cc, which are compiled once per instruction set, each
// time into another namespace. Plain code reaches it through a table of function pointers:
//
//   // scale.h, in namespace lamina::cpu
//   struct ScaleRoutines {
//     void (*scale)(float* values, int64_t count, float factor);
//   };
//   LAMINA_DECLARE_SIMD(ScaleRoutines)  // Gives SelectScaleRoutines(Target).
//
//   // scale_simd.cc, after every #include
//   LAMINA_SIMD_BEGIN
//   namespace {
//   void Scale(float* values, int64_t count, float factor) { ... }
//   }  // namespace
//   const ScaleRoutines kScaleRoutines = {.scale = Scale};
//   LAMINA_SIMD_END
namespace lamina::cpu {

// The instruction set that a kernel prepared for `wanted` runs with: never more than this machine
// has, nor than the environment variable LAMINA_ISA (a target's name) allows.
Target UsableIsa(Target wanted);

// The instruction sets that this build and this machine can run, best first.
std::span<const Target> HostIsas();

}  // namespace lamina::cpu

#define LAMINA_DECLARE_SIMD_IN(isa, Table) \
  namespace isa {                          \
  extern const Table k##Table;             \
  }

#if defined(__x86_64__)
#define LAMINA_DECLARE_SIMD(Table)                                      \
  LAMINA_DECLARE_SIMD_IN(avx512, Table)                                 \
  LAMINA_DECLARE_SIMD_IN(avx2, Table)                                   \
  LAMINA_DECLARE_SIMD_IN(portable, Table)                               \
  inline const Table& Select##Table(Target wanted) {                    \
    const Target isa = UsableIsa(wanted);                               \
    if (isa == Target::kX86V4) return avx512::k##Table;                 \
    return isa == Target::kX86V3 ? avx2::k##Table : portable::k##Table; \
  }
#elif defined(__aarch64__)
#define LAMINA_DECLARE_SIMD(Table)    \
  LAMINA_DECLARE_SIMD_IN(neon, Table) \
  inline const Table& Select##Table(Target) { return neon::k##Table; }
#else
#define LAMINA_DECLARE_SIMD(Table)        \
  LAMINA_DECLARE_SIMD_IN(portable, Table) \
  inline const Table& Select##Table(Target) { return portable::k##Table; }
#endif
