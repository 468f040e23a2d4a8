#include "ops/families/families.h"

namespace lamina {

std::span<const OpDef> PoolingOps() { return {}; }

}  // namespace lamina
