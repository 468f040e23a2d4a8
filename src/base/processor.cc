#include "base/processor.h"

#include <algorithm>
#include <vector>

#include "base/error.h"
#include "platform/cpu_features.h"

namespace lamina {
namespace {

struct FeatureInfo {
  Feature feature;
  std::string_view name;  // As GCC and LLVM spell it, if they know it.
  Target least_target;
  bool is_usual;
  bool platform::CpuFeatures::*detected;

  uint32_t bit() const { return static_cast<uint32_t>(feature); }
  bool ExistsOn(Target target) const {
    return target == least_target || (target == Target::kX86V4 && least_target == Target::kX86V3);
  }
};

using platform::CpuFeatures;

constexpr FeatureInfo kFeatures[] = {
    {Feature::kAvx512Vnni, "avx512vnni", Target::kX86V4, true, &CpuFeatures::avx512_vnni},
    {Feature::kAvxVnni, "avxvnni", Target::kX86V3, false, &CpuFeatures::avx_vnni},
    {Feature::kAvx512Bf16, "avx512bf16", Target::kX86V4, false, &CpuFeatures::avx512_bf16},
    {Feature::kSeparateAdders, "adders", Target::kX86V4, false, &CpuFeatures::separate_adders},
    {Feature::kArmDotProduct, "dotprod", Target::kAarch64, true, &CpuFeatures::neon_dot},
    {Feature::kArmI8mm, "i8mm", Target::kAarch64, false, &CpuFeatures::neon_i8mm},
    {Feature::kArmFp16, "fp16", Target::kAarch64, false, &CpuFeatures::neon_fp16},
};

void ChangeFeature(Processor& processor, std::string_view change) {
  const bool removes = change.starts_with("no");
  std::vector<std::string> names;
  for (const FeatureInfo& info : kFeatures) {
    if (!info.ExistsOn(processor.target)) continue;
    names.emplace_back(info.name);
    if (info.name != change.substr(removes ? 2 : 0)) continue;
    processor.features =
        removes ? processor.features & ~info.bit() : processor.features | info.bit();
    return;
  }
  ThrowInvalid("the target {} has no feature '{}'; it has {}", TargetName(processor.target), change,
               names.empty() ? "none" : Join(names, ", "));
}

}  // namespace

Processor Processor::Usual(Target target) {
  Processor processor{target};
  for (const FeatureInfo& info : kFeatures) {
    if (info.is_usual && info.ExistsOn(target)) processor.features |= info.bit();
  }
  return processor;
}

Processor Processor::Native() {
  Processor processor{NativeTarget()};
  for (const FeatureInfo& info : kFeatures) {
    if (platform::HostCpuFeatures().*info.detected && info.ExistsOn(processor.target)) {
      processor.features |= info.bit();
    }
  }
  return processor;
}

Processor Processor::Parse(std::string_view text) {
  // A plus in one of TVM's strings belongs to -mattr, which ParseTarget reads.
  size_t plus = text.starts_with("llvm") ? text.size() : std::min(text.find('+'), text.size());
  const std::string_view name = text.substr(0, plus);
  Processor processor = name == "native" ? Native() : Usual(ParseTarget(name));
  while (plus < text.size()) {
    text.remove_prefix(plus + 1);
    plus = std::min(text.find('+'), text.size());
    ChangeFeature(processor, text.substr(0, plus));
  }
  return processor;
}

std::string Processor::ToString() const {
  std::string text(TargetName(target));
  const Processor usual = Usual(target);
  for (const FeatureInfo& info : kFeatures) {
    if (Has(info.feature) == usual.Has(info.feature)) continue;
    text += fmt::format("+{}{}", Has(info.feature) ? "" : "no", info.name);
  }
  return text;
}

}  // namespace lamina
