#include "ops/families/families.h"

namespace lamina {

std::span<const OpDef> ReductionOps() { return {}; }

}  // namespace lamina
