#include "kernels/cpu/families.h"

namespace lamina::cpu {

std::span<const Variant> RecurrentVariants() { return {}; }

}  // namespace lamina::cpu
