#include "ops/families/families.h"

namespace lamina {

std::span<const OpDef> TokenMixingOps() { return {}; }

}  // namespace lamina
