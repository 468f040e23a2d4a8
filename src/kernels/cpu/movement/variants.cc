#include "kernels/cpu/families.h"

namespace lamina::cpu {

std::span<const Variant> MovementVariants() { return {}; }

}  // namespace lamina::cpu
