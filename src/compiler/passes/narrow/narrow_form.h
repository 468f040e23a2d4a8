#pragma once

#include <array>
#include <optional>
#include <span>

#include "graph/graph.h"

// The passes see weights widened, so that they need not know how those were stored. Each constant
// remembers its narrow form, from which its elements are made if a pass reads them, and
// KeepWeightsNarrow goes back to that at the end. A pass that makes a new constant and gives it no
// form is still right.
namespace lamina {

// A constant with fewer elements takes less room than the calls and scales that would widen it.
inline constexpr int64_t kLeastNarrowElements = 2048;

// A constant's elements, as (codes - zero_points) * scales.
struct NarrowForm {
  Tensor codes;  // In the constant's order, but perhaps in another shape.
  // These two are float64. They have the codes' rank, and broadcast to them.
  Tensor scales;
  Tensor zero_points;

  bool scales_codes() const;
  bool shifts_codes() const;
  Shape coefficient_shape() const;
  // The scales and the zero points as the operators take them. Those that do nothing are undefined.
  std::array<Tensor, 2> StoredCoefficients() const;

  // Each gives nothing if the result has no such form.
  std::optional<NarrowForm> Reshaped(const Shape& shape) const;
  // Times `factors`, which broadcast to the constant when it is seen in `shape`.
  std::optional<NarrowForm> Scaled(const Shape& shape, const Tensor& factors) const;
};

// Whether the node only widens 8- or 16-bit numbers, so that its result will have a narrow form.
bool WidensWeights(const Node& node);

// Gives their forms to the constants that an operator made out of constant `inputs`.
void CarryNarrowForms(const OpDef& def, int opset, const Attributes& attributes,
                      std::span<Value* const> inputs, std::span<Value* const> results);

// Lets go of the elements of a large float32 value that has a narrow form, or spares making them.
// Not for an exact build, since they may then round differently. Returns false for any other value.
bool DeferWidening(Value& value);

}  // namespace lamina
