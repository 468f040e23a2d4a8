#include "ops/families/families.h"

namespace lamina {

std::span<const OpDef> FusedElementwiseOps() { return {}; }

}  // namespace lamina
