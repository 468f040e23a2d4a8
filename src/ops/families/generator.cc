#include "ops/families/families.h"

namespace lamina {

std::span<const OpDef> GeneratorOps() { return {}; }

}  // namespace lamina
