#pragma once

#include "compiler/rewrite.h"

// Products read their weights in either order, so shared weights need to be stored in only one.
namespace lamina {

// Whether it is a Transpose of weights that its users will take in, and folding would copy them.
bool IsBetterLeftUnfolded(const Node& transpose);

// Whether it is a Transpose of a matrix that only products read besides.
bool TurnsWeightsOfProducts(const Node& transpose);
// Has those products read the folded result instead.
void ReadThroughTranspose(Model& model, Value& weights, Value& turned);

}  // namespace lamina
