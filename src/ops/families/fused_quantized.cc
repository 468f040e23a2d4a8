#include "ops/families/families.h"

namespace lamina {

std::span<const OpDef> FusedQuantizedOps() { return {}; }

}  // namespace lamina
