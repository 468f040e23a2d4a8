#include "ops/families/families.h"

namespace lamina {

std::span<const OpDef> ConvolutionOps() { return {}; }

}  // namespace lamina
