#include "ops/families/families.h"

namespace lamina {

std::span<const OpDef> CastOps() { return {}; }

}  // namespace lamina
