#include "ops/families/families.h"

namespace lamina {

std::span<const OpDef> MatrixOps() { return {}; }

}  // namespace lamina
