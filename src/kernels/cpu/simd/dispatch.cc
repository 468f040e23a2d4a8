#include "kernels/cpu/simd/dispatch.h"

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "base/error.h"

namespace lamina::cpu {
namespace {

std::vector<Target> FindHostIsas() {
  const Target native = NativeTarget();
  if (native == Target::kAarch64) return {native};

  Target best = native;
  if (const char* cap = std::getenv("LAMINA_ISA"); cap != nullptr && *cap != '\0') {
    try {
      best = std::min(native, ParseTarget(cap));
    } catch (const Error& error) {
      RethrowWithContext(error, "LAMINA_ISA");
    }
  }
  std::vector<Target> isas;
  for (const Target isa : {Target::kX86V4, Target::kX86V3, Target::kGeneric}) {
    if (isa <= best) isas.push_back(isa);
  }
  return isas;
}

}  // namespace

std::span<const Target> HostIsas() {
  static const std::vector<Target> kIsas = FindHostIsas();
  return kIsas;
}

Target UsableIsa(Target wanted) {
  const std::span<const Target> isas = HostIsas();
  return std::find(isas.begin(), isas.end(), wanted) != isas.end() ? wanted : isas.front();
}

}  // namespace lamina::cpu
