#include "ops/families/families.h"

namespace lamina {

std::span<const OpDef> DeviceOps() { return {}; }

}  // namespace lamina
