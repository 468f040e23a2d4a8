#include "compiler/passes/passes.h"

namespace lamina {

void FuseQuantized(Model& /*model*/) {}

}  // namespace lamina
