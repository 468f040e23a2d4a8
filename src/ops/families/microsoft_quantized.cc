#include "ops/families/families.h"

namespace lamina {

std::span<const OpDef> MicrosoftQuantizedOps() { return {}; }

}  // namespace lamina
