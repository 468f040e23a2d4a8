#include "ops/families/families.h"

namespace lamina {

std::span<const OpDef> AttentionOps() { return {}; }

}  // namespace lamina
