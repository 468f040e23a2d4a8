#pragma once

#include "graph/graph.h"

namespace lamina::fit {

// Folds batch norms, scales and shifts into the convolutions of a normalised model, since weights
// must be rounded as they will be used. Then gives every value a name of its own.
void PrepareModel(Model& model);

}  // namespace lamina::fit
