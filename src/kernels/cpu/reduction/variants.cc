#include "kernels/cpu/families.h"

namespace lamina::cpu {

std::span<const Variant> ReductionVariants() { return {}; }

}  // namespace lamina::cpu
