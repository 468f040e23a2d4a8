#pragma once

#include <array>
#include <string_view>

#include "ops/iteration.h"
#include "ops/op.h"

namespace lamina {

inline constexpr int kMaxEinsumOperands = StridedRun::kMaxOperands;

// An Einsum's equation, with a label for each axis. It needs the rank of every input.
class EinsumEquation {
 public:
  explicit EinsumEquation(const Operation& op);

  const Shape& kept() const { return kept_; }  // The output's labels, in order.
  const Shape& summed() const { return summed_; }
  const Shape& labels_of(int input) const { return inputs_[input]; }

  Shape SizesOf(const Shape& labels) const;
  // How far an input moves for a step of each label. A repeated label walks a diagonal.
  Shape StridesOf(const Shape& labels, int input, const Shape& shape) const;

 private:
  static constexpr int kEinsumLabels = 128;

  void AddInput(int input, std::string_view term, const Shape& shape);
  Shape ImplicitOutput() const;

  std::array<Shape, kMaxEinsumOperands> inputs_;
  std::array<int64_t, kEinsumLabels> sizes_{};
  std::array<int, kEinsumLabels> uses_{};
  int ellipsis_axes_ = 0;
  Shape kept_;
  Shape summed_;
};

}  // namespace lamina
