#pragma once

#include "ops/forms/attention_layout.h"

namespace lamina {

// Sees a tensor as [batch, heads, length, depth]. It is stored either that way or, with rank 3, as
// [batch, length, heads * depth], where the attribute `heads_name` gives the heads.
HeadLayout SplitHeads(const Operation& op, const Shape& stored, std::string_view heads_name);

// The stored shape of that rank, or of unknown rank if it is 0.
Shape JoinHeads(const Shape& split, int rank);

// The query heads that share each key head, or unknown.
int64_t QueriesPerKeyHead(int64_t query_heads, int64_t key_heads);

}  // namespace lamina
