#include "kernels/cpu/families.h"

namespace lamina::cpu {

std::span<const Variant> ElementwiseVariants() { return {}; }

}  // namespace lamina::cpu
