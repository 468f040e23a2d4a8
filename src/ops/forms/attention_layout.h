#pragma once

#include "ops/fused.h"
#include "ops/op.h"

namespace lamina {

// An operand or the result of lamina.Attention, seen as [batch, heads, length, depth].
struct HeadLayout {
  Shape shape;
  Shape strides;  // In elements, and 0 along an axis of size 1. Only for a static shape.

  int64_t Index(int64_t image, int64_t head, int64_t row, int64_t column) const {
    return image * strides[0] + head * strides[1] + row * strides[2] + column * strides[3];
  }
};

// `input` is fused::kQuery, kKey or kValue; or a mask, seen as [batch, heads, queries,
// keys]. Keys and values have their own number of heads, and a cache's depth is that of its
// numbers.
HeadLayout AttentionInputLayout(const Operation& op, int input);
HeadLayout AttentionOutputLayout(const Operation& op);

// Sees a tensor as [batch, heads, length, depth]. It is stored either that way or, with rank 3, as
// [batch, length, heads * depth], where the attribute `heads_name` gives the heads.
HeadLayout SplitHeads(const Operation& op, const Shape& stored, std::string_view heads_name);

struct KeyRange {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
};

// The attributes of lamina.Attention, other than its orders of axes.
struct AttentionRules {
  static AttentionRules Read(const Operation& op);

  // Those that the queries from `position` on see, of the `keys` that exist.
  KeyRange VisibleKeys(int64_t keys, int64_t position, int64_t queries = 1) const;

  float scale = 1;
  float softcap = 0;
  float fill = 0;
  bool fills_where = false;
  bool causal = false;
  bool weighs_later = false;
  fused::ZeroedRows zeroed = fused::ZeroedRows::kNone;
  int64_t window = 0;  // 0: no limit.
  int64_t group = 1;
};

// These two read the operation's data. The first throws if a mask is too short for the count.
int64_t AttentionKeyCount(const Operation& op, int64_t image, int64_t stored_keys);
int64_t AttentionFirstPosition(const Operation& op, int64_t image);

// How many rows of keys the queries of all images see between them, going by the data if it is
// there.
int64_t AttentionKeysRead(const Operation& op);

// For RotaryEmbedding: how many pairs of each head turn, and the row of the cosines and sines for
// one of the [batch, length] tokens.
enum RotaryInput { kRotaryX, kRotaryCos, kRotarySin, kRotaryPositions };
int64_t RotatedPairs(const Operation& op, int64_t depth);
int64_t RotaryRow(const Operation& op, const Shape& tokens, int64_t token);

}  // namespace lamina
