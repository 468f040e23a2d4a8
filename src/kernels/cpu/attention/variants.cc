#include "kernels/cpu/families.h"

namespace lamina::cpu {

std::span<const Variant> AttentionVariants() { return {}; }

}  // namespace lamina::cpu
