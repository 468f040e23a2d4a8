#include "kernels/cpu/families.h"

namespace lamina::cpu {

std::span<const Variant> PoolingVariants() { return {}; }

}  // namespace lamina::cpu
