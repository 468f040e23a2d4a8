#include "kernels/cpu/families.h"

namespace lamina::cpu {

std::span<const Variant> QuantizedVariants() { return {}; }

}  // namespace lamina::cpu
