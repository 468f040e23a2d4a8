#include "ops/families/families.h"

namespace lamina {

std::span<const OpDef> RecurrentOps() { return {}; }

}  // namespace lamina
