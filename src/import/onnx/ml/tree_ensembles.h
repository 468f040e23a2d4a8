#pragma once

#include "graph/composite.h"

// Reads ONNX's two descriptions of trees into the operands of lamina.Forest.
namespace lamina::onnx {

struct TreeScores {
  Value* scores = nullptr;  // [rows, targets]
  // Of a classifier with two classes whose leaves all score the second: there is one column.
  bool is_one_of_two = false;
  bool has_negative_weights = false;
};

// For TreeEnsembleClassifier and TreeEnsembleRegressor. `prefix` is "class" or "target".
TreeScores AddListedTrees(Expansion& steps, const std::string& prefix, int64_t targets);
// For TreeEnsemble.
Value* AddLinkedTrees(Expansion& steps);

}  // namespace lamina::onnx
