#include "ops/families/families.h"

namespace lamina {

std::span<const OpDef> ResamplingOps() { return {}; }

}  // namespace lamina
