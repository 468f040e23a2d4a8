#include "kernels/cpu/families.h"

namespace lamina::cpu {

std::span<const Variant> ConvVariants() { return {}; }

}  // namespace lamina::cpu
