#include "ops/families/families.h"

namespace lamina {

std::span<const OpDef> UnaryOps() { return {}; }

}  // namespace lamina
