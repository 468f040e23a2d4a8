#pragma once

#include <unordered_map>
#include <unordered_set>

#include "compiler/passes/numerics/constant_facts.h"
#include "graph/graph.h"

namespace lamina {

// Finds the nodes in which a denormal is not as good as zero: those that divide by it, take its
// logarithm or sign, compare it with zero or magnify it, and those that compute it for them.
class DenormalReaders {
 public:
  explicit DenormalReaders(Model& model);

  bool Need(const Node& node) const { return needy_.contains(&node); }
  // Also those where only unusual data would tell: before a ranking, or a factor that is no
  // constant.
  bool MayNeed(const Node& node) const { return possible_.contains(&node); }
  // The search looks at all weights anyway. Null for any other value.
  const Magnitudes* MagnitudesOfWeights(const Value& value) const;

 private:
  std::unordered_set<const Node*> needy_;
  std::unordered_set<const Node*> possible_;
  std::unordered_map<const Value*, Magnitudes> weights_;
};

}  // namespace lamina
