#pragma once

#include <optional>

#include "ops/op.h"

// At run time a sequence is two tensors. Its `values` are a vector, to which elements are only ever
// appended. Its `table` is int64 with a row for each element, in the sequence's order: where the
// element starts among the values, and then its dimensions, padded with -1.
namespace lamina {

inline constexpr int64_t kSequenceRowLength = 1 + Shape::kMaxRank;

// Maps a position that may count from the end into [0, length), or with `may_be_end` [0, length].
std::optional<int64_t> SequencePosition(int64_t position, int64_t length, bool may_be_end);

// How SplitToSequence(x, split?) cuts x.
class SequenceSplit {
 public:
  // Nothing if too little is known. Throws if the operands are invalid.
  static std::optional<SequenceSplit> Read(const Operation& op);

  int axis() const { return axis_; }
  bool drops_axis() const { return drops_axis_; }
  int64_t count() const { return count_; }
  int64_t LengthOf(int64_t piece) const;

 private:
  int axis_ = 0;
  bool drops_axis_ = false;
  int64_t total_ = 0;
  int64_t count_ = 0;
  int64_t step_ = 1;
  const TensorView* lengths_ = nullptr;  // If they are listed.
};

// What is true of the shape of every piece.
Shape CommonPieceShape(const Operation& split);

}  // namespace lamina
