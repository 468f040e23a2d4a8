#pragma once

#include <span>
#include <string_view>

#include "graph/composite.h"

// Forms of operators that have no tuned kernel are written with others that have one.
namespace lamina {

struct Restatement {
  std::string_view op;
  // Returns false, with nothing added, to leave the node alone. The nodes that it adds are restated
  // in their turn, so they must be simpler. Every operand has a rank.
  bool (*write)(Expansion& steps);
};

std::span<const Restatement> RestatedArithmetic();
std::span<const Restatement> RestatedNorms();
std::span<const Restatement> RestatedProducts();
std::span<const Restatement> RestatedWindows();

inline bool TakesFloat32(const Expansion& steps) {
  return steps.input(0)->dtype == DType::kFloat32;
}

// Sets the only output, and returns true.
bool Conclude(Expansion& steps, Value* result);
// `sizes` is a vector, in which a zero means zero.
Value* ReshapeTo(Expansion& steps, Value* tensor, Value* sizes);
Value* JoinSizes(Expansion& steps, const std::vector<Value*>& parts);

}  // namespace lamina
