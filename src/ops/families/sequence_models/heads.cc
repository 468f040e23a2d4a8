#include "ops/families/sequence_models/heads.h"

#include "ops/families/math/layer_rules.h"

namespace lamina {

HeadLayout SplitHeads(const Operation& op, const Shape& stored, std::string_view heads_name) {
  if (!stored.has_rank()) return {FilledShape(4, kUnknownDim)};
  if (stored.rank() == 4) return {stored, stored.is_static() ? DenseStrides(stored) : Shape()};
  if (stored.rank() != 3) ThrowInvalid("the shape {} must have rank 3 or 4", stored.ToString());
  const int64_t heads = CountAttribute(op, heads_name, 0);
  if (IsKnown(stored[2]) && stored[2] % heads != 0) {
    ThrowInvalid("a size of {} does not divide into {} heads", stored[2], heads);
  }
  const int64_t depth = IsKnown(stored[2]) ? stored[2] / heads : kUnknownDim;
  return {{stored[0], heads, stored[1], depth},
          {MulDims(stored[1], stored[2]), depth, stored[2], 1}};
}

Shape JoinHeads(const Shape& split, int rank) {
  if (rank == 3) return {split[0], split[2], MulDims(split[1], split[3])};
  return rank == 4 ? split : Shape::UnknownRank();
}

int64_t QueriesPerKeyHead(int64_t query_heads, int64_t key_heads) {
  if (!IsKnown(query_heads) || !IsKnown(key_heads)) return kUnknownDim;
  if (query_heads == 0 || key_heads == 0 || query_heads % key_heads != 0) {
    ThrowInvalid("{} query heads cannot share {} key heads", query_heads, key_heads);
  }
  return query_heads / key_heads;
}

}  // namespace lamina
