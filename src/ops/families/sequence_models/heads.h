#pragma once

#include "ops/forms/attention_layout.h"

namespace lamina {

// The stored shape of that rank, or of unknown rank if it is 0.
Shape JoinHeads(const Shape& split, int rank);

// The query heads that share each key head, or unknown.
int64_t QueriesPerKeyHead(int64_t query_heads, int64_t key_heads);

}  // namespace lamina
