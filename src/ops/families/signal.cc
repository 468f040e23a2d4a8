#include "ops/families/families.h"

namespace lamina {

std::span<const OpDef> SignalOps() { return {}; }

}  // namespace lamina
