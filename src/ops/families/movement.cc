#include "ops/families/families.h"

namespace lamina {

std::span<const OpDef> MovementOps() { return {}; }

}  // namespace lamina
