#include "ops/families/families.h"

namespace lamina {

std::span<const OpDef> NormalizationOps() { return {}; }

}  // namespace lamina
