#pragma once

#include "kernels/cpu/attention/routines.h"

namespace lamina::cpu {

// Where the operands of lamina.Attention lie.
struct AttentionGeometry {
  explicit AttentionGeometry(const Operation& op);

  int64_t images() const { return out.shape[0]; }
  int64_t heads() const { return out.shape[1]; }
  int64_t queries() const { return out.shape[2]; }
  int64_t keys() const { return value.shape[2]; }
  int64_t depth() const { return key.shape[3]; }
  int64_t value_depth() const { return value.shape[3]; }

  // Throws if the operation's data cannot be used, which Block then need not do on another thread.
  void CheckData(const Operation& op) const;
  AttentionBlock Block(const Operation& op, int64_t image, int64_t head, int64_t first_query,
                       int64_t count) const;

  AttentionRules rules;
  HeadLayout query;
  HeadLayout key;
  HeadLayout value;
  HeadLayout mask;
  HeadLayout filled;
  HeadLayout second_mask;
  HeadLayout out;
};

}  // namespace lamina::cpu
