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

// `input` is fused::kQuery, kKey or kValue; or kMask, seen as [batch, heads, queries, keys].
HeadLayout AttentionInputLayout(const Operation& op, int input);
HeadLayout AttentionOutputLayout(const Operation& op);

fused::ZeroedRows ReadZeroedRows(const Operation& op);

}  // namespace lamina
