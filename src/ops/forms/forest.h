#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "ops/op.h"

// lamina.Forest(x, nodes, roots, votes, weights, base) walks decision trees for each row of x.
//
//   x        [rows, features]  float32 or float64, as are `weights`, `base` and the result
//   nodes    [nodes, 4]        integers of the same width: see ForestColumn
//   roots    [trees]           links
//   votes    [votes]           twice the target, plus 1 if the leaf's next vote follows
//   weights  [votes]
//   base     [targets]         added to the aggregate of each target's votes
//
// A link is a node, or else kSilentLeaf or LeafLink(first vote). Nodes link only to earlier ones.
namespace lamina {

inline constexpr std::string_view kForestOp = "lamina.Forest";

enum ForestColumn {
  kForestTest,
  kForestThreshold,
  kForestFalseLink,
  kForestTrueLink,
  kForestColumns
};

// A test is its feature times kOutcomeSets, plus the outcomes of the comparison that make it true.
// So every kind of test takes the same few instructions, and no branch.
enum Outcome { kIfMissing = 1, kIfLess = 2, kIfGreater = 4, kIfEqual = 8, kOutcomeSets = 16 };

inline constexpr int64_t kSilentLeaf = -1;
constexpr int64_t LeafLink(int64_t first_vote) { return -2 - first_vote; }
constexpr int64_t FirstVote(int64_t leaf_link) { return -2 - leaf_link; }

enum class Aggregate { kSum, kAverage, kMin, kMax };
Aggregate ReadAggregate(const Operation& op);

template <typename T>
class Forest {
 public:
  using Index = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;

  explicit Forest(const Operation& op)
      : nodes_(op.input(1).as<Index>()),
        roots_(op.input(2).as<Index>(), op.input(2).count()),
        votes_(op.input(3).as<Index>()),
        weights_(op.input(4).as<T>()),
        base_(op.input(5).as<T>(), op.input(5).count()),
        aggregate_(ReadAggregate(op)) {}

  std::span<const Index> roots() const { return roots_; }

  Index Next(Index link, const T* row) const {
    const Index* node = nodes_ + int64_t{link} * kForestColumns;
    const auto test = static_cast<std::make_unsigned_t<Index>>(node[kForestTest]);
    const T value = row[test / kOutcomeSets];
    const T threshold = std::bit_cast<T>(node[kForestThreshold]);
    const int outcome = static_cast<int>(value <= threshold) + 2 * (value >= threshold);
    return node[kForestFalseLink + ((test >> outcome) & 1)];
  }

  // For a minimum or maximum, NaN marks a target that has had no vote.
  void Start(T* scores) const {
    std::fill_n(scores, base_.size(), adds() ? T{0} : std::numeric_limits<T>::quiet_NaN());
  }

  void Vote(Index leaf, T* scores) const {
    bool more = leaf != kSilentLeaf;
    for (int64_t vote = FirstVote(leaf); more; ++vote) {
      T& score = scores[votes_[vote] >> 1];
      if (adds()) {
        score += weights_[vote];
      } else {
        score = aggregate_ == Aggregate::kMin ? std::fmin(score, weights_[vote])
                                              : std::fmax(score, weights_[vote]);
      }
      more = (votes_[vote] & 1) != 0;
    }
  }

  void Finish(T* scores) const {
    for (size_t target = 0; target < base_.size(); ++target) {
      T score = !adds() && std::isnan(scores[target]) ? 0 : scores[target];
      if (aggregate_ == Aggregate::kAverage && !roots_.empty()) {
        score /= static_cast<T>(roots_.size());
      }
      scores[target] = score + base_[target];
    }
  }

 private:
  bool adds() const { return aggregate_ == Aggregate::kSum || aggregate_ == Aggregate::kAverage; }

  const Index* nodes_;
  std::span<const Index> roots_;
  const Index* votes_;
  const T* weights_;
  std::span<const T> base_;
  Aggregate aggregate_;
};

}  // namespace lamina
