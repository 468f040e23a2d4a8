#pragma once

#include "compiler/compile.h"

namespace lamina {

// Puts on the GPU each connected run of nodes that have kernels there, whose tensors fit its
// images, and that includes a convolution or a product to pay for the copies. Copies are nodes of
// their own, and name the layer that made them necessary.
void PlaceOnGpu(Model& model, const CompileOptions& options);

}  // namespace lamina
