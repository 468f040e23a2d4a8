#include "ops/families/families.h"

namespace lamina {

std::span<const OpDef> LossOps() { return {}; }

}  // namespace lamina
