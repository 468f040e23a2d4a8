#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/placement.h"

namespace lamina {

// Instructions that only some processors of a target have. The bits are stored in program files.
enum class Feature : uint32_t {
  kAvx512Vnni = 1 << 0,
  kAvxVnni = 1 << 1,
  kAvx512Bf16 = 1 << 2,
  kArmDotProduct = 1 << 3,
  kArmI8mm = 1 << 4,
  kArmFp16 = 1 << 5,
  kSeparateAdders = 1 << 6,  // No instruction: vectors are added without taking a multiplier.
};

// What a program is tuned for. It guides choices and nothing else: kernels use what they find.
struct Processor {
  Target target = Target::kGeneric;
  uint32_t features = 0;

  // With the features that most processors of the target have.
  static Processor Usual(Target target);
  static Processor Native();
  // As ParseTarget, followed by any of "+FEATURE" and "+noFEATURE".
  static Processor Parse(std::string_view text);

  bool Has(Feature feature) const { return (features & static_cast<uint32_t>(feature)) != 0; }
  bool has_byte_dot_products() const {
    return Has(Feature::kAvx512Vnni) || Has(Feature::kAvxVnni) || Has(Feature::kArmDotProduct);
  }
  // In the form that Parse takes, naming only what differs from the usual.
  std::string ToString() const;

  bool operator==(const Processor&) const = default;
};

}  // namespace lamina
