#include "ops/families/families.h"

namespace lamina {

std::span<const OpDef> QuantizedLayerOps() { return {}; }

}  // namespace lamina
