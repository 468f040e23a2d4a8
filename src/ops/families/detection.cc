#include "ops/families/families.h"

namespace lamina {

std::span<const OpDef> DetectionOps() { return {}; }

}  // namespace lamina
