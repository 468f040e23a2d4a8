#include "kernels/cpu/families.h"

namespace lamina::cpu {

std::span<const Variant> MatMulVariants() { return {}; }

}  // namespace lamina::cpu
