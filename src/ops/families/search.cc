#include "ops/families/families.h"

namespace lamina {

std::span<const OpDef> SearchOps() { return {}; }

}  // namespace lamina
