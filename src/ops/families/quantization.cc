#include "ops/families/families.h"

namespace lamina {

std::span<const OpDef> QuantizationOps() { return {}; }

}  // namespace lamina
