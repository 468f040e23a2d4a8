#include "ops/families/families.h"

namespace lamina {

std::span<const OpDef> SamplingOps() { return {}; }

}  // namespace lamina
