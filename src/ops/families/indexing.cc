#include "ops/families/families.h"

namespace lamina {

std::span<const OpDef> IndexingOps() { return {}; }

}  // namespace lamina
