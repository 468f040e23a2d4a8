#include "ops/families/families.h"

namespace lamina {

std::span<const OpDef> ReshapeOps() { return {}; }

}  // namespace lamina
