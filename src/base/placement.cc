#include "base/placement.h"

#include <algorithm>
#include <initializer_list>

#include "base/error.h"
#include "platform/cpu_features.h"

namespace lamina {
namespace {

bool MentionsAny(std::string_view text, std::initializer_list<std::string_view> words) {
  return std::any_of(words.begin(), words.end(), [text](std::string_view word) {
    return text.find(word) != std::string_view::npos;
  });
}

Target ParseLlvmTarget(std::string_view text) {
  if (text == "llvm" || MentionsAny(text, {"-mcpu=native"})) return NativeTarget();
  if (MentionsAny(text, {"aarch64", "arm64", "cortex-a5", "cortex-a7", "neoverse", "apple-"})) {
    return Target::kAarch64;
  }
  if (MentionsAny(text, {"avx512", "x86-64-v4", "cascadelake", "cooperlake", "icelake", "tigerlake",
                         "rapids", "znver4", "znver5"})) {
    return Target::kX86V4;
  }
  if (MentionsAny(text, {"avx2", "x86-64-v3", "haswell", "broadwell", "lake", "znver"})) {
    return Target::kX86V3;
  }
  return Target::kGeneric;
}

}  // namespace

std::string_view DeviceName(DeviceKind device) {
  return device == DeviceKind::kOpenCl ? "opencl" : "cpu";
}

std::string_view TargetName(Target target) {
  switch (target) {
    case Target::kX86V3:
      return "x86-64-v3";
    case Target::kX86V4:
      return "x86-64-v4";
    case Target::kAarch64:
      return "aarch64";
    case Target::kGeneric:
      break;
  }
  return "generic";
}

std::string_view ExecutorName(ExecutorKind executor) {
  return executor == ExecutorKind::kVm ? "vm" : "graph";
}

Target NativeTarget() {
  const platform::CpuFeatures& features = platform::HostCpuFeatures();
  if (features.avx512) return Target::kX86V4;
  if (features.avx2) return Target::kX86V3;
  return features.neon ? Target::kAarch64 : Target::kGeneric;
}

Target ParseTarget(std::string_view text) {
  if (text == "native") return NativeTarget();
  for (const Target target : {Target::kGeneric, Target::kX86V3, Target::kX86V4, Target::kAarch64}) {
    if (text == TargetName(target)) return target;
  }
  if (text == "llvm" || text.starts_with("llvm ")) return ParseLlvmTarget(text);
  ThrowInvalid("unknown target '{}'; choose native, x86-64-v3, x86-64-v4, aarch64 or generic",
               text);
}

}  // namespace lamina
