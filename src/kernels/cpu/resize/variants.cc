#include "kernels/cpu/families.h"

namespace lamina::cpu {

std::span<const Variant> ResizeVariants() { return {}; }

}  // namespace lamina::cpu
