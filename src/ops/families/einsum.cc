#include "ops/families/families.h"

namespace lamina {

std::span<const OpDef> EinsumOps() { return {}; }

}  // namespace lamina
