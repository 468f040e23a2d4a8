#include "ops/families/families.h"

namespace lamina {

std::span<const OpDef> BinaryOps() { return {}; }

}  // namespace lamina
