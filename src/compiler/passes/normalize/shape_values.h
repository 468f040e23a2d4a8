#pragma once

#include <optional>
#include <string>
#include <unordered_map>

#include "graph/graph.h"

namespace lamina {

// Follows the contents of the small integer tensors that exporters compute shapes with, where some
// entries are symbols. So after Reshape(x, Concat(batch, length, 12, 32)) the last two dimensions
// are known, and the first two are known to be x's.
class ShapeValues {
 public:
  // Call it on each node in order, after its shape rule. It may sharpen the output's shape.
  void Propagate(Node& node);

  // The value's contents, if it turned out to hold no symbol.
  std::optional<Tensor> KnownContents(const Value& value) const;

  // Equal for values that are known to hold the same numbers and symbols.
  std::optional<std::string> ContentsKey(const Value& value) const;

  // A constant target, in terms of 0 and -1, that means the same as a Reshape's computed one.
  std::optional<Shape> ConstantTarget(const Node& reshape) const;

 private:
  std::optional<Tensor> Contents(const Value* value) const;
  std::optional<Tensor> Compute(const Node& node) const;
  std::optional<Tensor> MoveEntries(const Node& node) const;
  std::optional<Tensor> CombineEntries(const Node& node) const;
  std::optional<Shape> OutputShape(const Node& node) const;

  std::unordered_map<const Value*, Tensor> contents_;  // int64, with symbols encoded.
};

}  // namespace lamina
