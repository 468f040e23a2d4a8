#include "import/onnx/ml/tree_ensembles.h"

#include <algorithm>
#include <set>

#include "base/limits.h"
#include "import/onnx/ml/ml_composites.h"
#include "ops/forms/forest.h"

namespace lamina::onnx {
namespace {

// In the order of TreeEnsemble's codes.
constexpr std::array<std::string_view, 7> kSplitModes = {"BRANCH_LEQ",   "BRANCH_LT", "BRANCH_GTE",
                                                         "BRANCH_GT",    "BRANCH_EQ", "BRANCH_NEQ",
                                                         "BRANCH_MEMBER"};
constexpr int64_t kMemberMode = 6;
constexpr std::array<int, kMemberMode> kOutcomesOfMode = {
    kIfLess | kIfEqual, kIfLess,  kIfGreater | kIfEqual,
    kIfGreater,         kIfEqual, kIfLess | kIfGreater | kIfMissing};

// A node of the model's, or else a finished link, which is negative.
using TreeChild = int64_t;

struct TreeSplit {
  int64_t feature = 0;
  int64_t mode = 0;
  double threshold = 0;
  bool missing_is_true = false;
  std::array<TreeChild, 2> children{};  // If false, and if true.
  std::vector<double> members;
};

struct LeafVote {
  int64_t target = 0;
  double weight = 0;
};

class ForestBuilder {
 public:
  ForestBuilder(int64_t targets, bool is_wide) : targets_(targets), is_wide_(is_wide) {
    if (targets < 1) ThrowInvalid("it has {} targets", targets);
    if (targets > limits::kMaxTreeIndex) {
      ThrowOverLimit("it has more than {} targets", limits::kMaxTreeIndex);
    }
  }

  TreeChild AddLeaf(std::span<const LeafVote> votes) {
    if (votes.empty()) return kSilentLeaf;
    const TreeChild link = LeafLink(std::ssize(votes_));
    for (const LeafVote& vote : votes) {
      if (vote.target < 0 || vote.target >= targets_) {
        ThrowInvalid("a leaf has the target {}, but there are {}", vote.target, targets_);
      }
      votes_.push_back(2 * vote.target + (&vote != &votes.back() ? 1 : 0));
      weights_.push_back(vote.weight);
    }
    return link;
  }

  // Adds each split after those below it. Trees may be very deep, so this does not recurse.
  void AddTrees(std::span<const TreeSplit> splits, std::span<const TreeChild> roots) {
    enum State : uint8_t { kNew, kOpen, kDone };
    std::vector<State> states(splits.size(), kNew);
    std::vector<int64_t> links(splits.size());
    const auto link_to = [&](TreeChild child) { return child < 0 ? child : links[child]; };
    std::vector<TreeChild> path;
    const auto enter = [&](TreeChild child) {
      if (child >= std::ssize(splits)) ThrowInvalid("a tree leads to the missing node {}", child);
      if (child < 0 || states[child] == kDone) return false;
      if (states[child] == kOpen) ThrowInvalid("a tree has a cycle");
      states[child] = kOpen;
      path.push_back(child);
      return true;
    };
    for (const TreeChild root : roots) {
      for (enter(root); !path.empty();) {
        const TreeSplit& split = splits[path.back()];
        if (enter(split.children[0]) || enter(split.children[1])) continue;
        links[path.back()] =
            AddSplit(split, link_to(split.children[0]), link_to(split.children[1]));
        states[path.back()] = kDone;
        path.pop_back();
      }
      roots_.push_back(link_to(root));
    }
  }

  Value* Finish(Expansion& steps, const Tensor& base, std::string_view aggregate) const {
    if (std::ssize(votes_) > limits::kMaxTreeIndex || node_count() > limits::kMaxTreeIndex) {
      ThrowOverLimit("its trees have more than {} nodes or weights", limits::kMaxTreeIndex);
    }
    const DType real = is_wide_ ? DType::kFloat64 : DType::kFloat32;
    const auto indices = [&](const std::vector<int64_t>& values) {
      return CastTensor(VectorTensor<int64_t>(values), is_wide_ ? DType::kInt64 : DType::kInt32);
    };
    Value* scores = steps.Add(
        kForestOp,
        {SampleRows(steps, real),
         steps.Constant("nodes", indices(nodes_).Reshaped({node_count(), kForestColumns})),
         steps.Constant("roots", indices(roots_)), steps.Constant("votes", indices(votes_)),
         steps.Constant("weights", CastTensor(VectorTensor<double>(weights_), real)),
         steps.Constant("base",
                        base.defined() ? CastTensor(base, real) : Tensor::Zeros(real, {targets_}))},
        {{"aggregate_function", std::string(aggregate)}});
    return steps.Main(scores);
  }

 private:
  int64_t node_count() const { return std::ssize(nodes_) / kForestColumns; }

  int64_t AddSplit(const TreeSplit& split, int64_t if_false, int64_t if_true) {
    if (split.feature < 0 || split.feature >= limits::kMaxTreeIndex) {
      ThrowInvalid("a tree reads feature {}", split.feature);
    }
    if (split.mode == kMemberMode) return AddSearch(split, split.members, if_false, if_true);
    return AddNode(split, kOutcomesOfMode[split.mode], split.threshold, if_false, if_true);
  }

  // A set is tested by a binary search, in nodes of its own.
  int64_t AddSearch(const TreeSplit& split, std::span<const double> members, int64_t if_false,
                    int64_t if_true) {
    if (members.empty()) return AddNode(split, 0, 0, if_false, if_true);
    if (members.size() == 1) return AddNode(split, kIfEqual, members[0], if_false, if_true);
    const size_t middle = members.size() / 2;
    const int64_t lower = AddSearch(split, members.first(middle), if_false, if_true);
    const int64_t upper = AddSearch(split, members.subspan(middle), if_false, if_true);
    return AddNode(split, kIfLess, members[middle], upper, lower);
  }

  int64_t AddNode(const TreeSplit& split, int outcomes, double threshold, int64_t if_false,
                  int64_t if_true) {
    // Every comparison with NaN has the same outcome, so a threshold that is NaN is replaced.
    if (std::isnan(threshold)) {
      outcomes = (outcomes & kIfMissing) != 0 ? kOutcomeSets - 1 : 0;
      threshold = 0;
    }
    if (split.missing_is_true) outcomes |= kIfMissing;
    const int64_t bits = is_wide_ ? std::bit_cast<int64_t>(threshold)
                                  : std::bit_cast<int32_t>(static_cast<float>(threshold));
    nodes_.insert(nodes_.end(), {split.feature * kOutcomeSets + outcomes, bits, if_false, if_true});
    return node_count() - 1;
  }

  int64_t targets_;
  bool is_wide_;
  std::vector<int64_t> nodes_;
  std::vector<int64_t> roots_;
  std::vector<int64_t> votes_;
  std::vector<double> weights_;
};

// One of several lists that have an entry for each node, or for each weight.
template <typename T>
std::vector<T> TreeColumn(const Attributes& attrs, const std::string& name, size_t length) {
  const Tensor list = ListAttribute(attrs, {name, name + "_as_tensor"});
  const size_t given = list.defined() ? list.shape()[0] : 0;
  if (given == 0 && (length == 0 || name == "nodes_missing_value_tracks_true")) {
    return std::vector<T>(length);
  }
  if (given != length) ThrowInvalid("'{}' has {} values, and needs {}", name, given, length);
  const Tensor converted = CastTensor(list, DTypeOf<T>());
  return {converted.values<T>().begin(), converted.values<T>().end()};
}

// With the children as the model numbers them, and no mode yet.
std::vector<TreeSplit> ReadSplits(const Attributes& attrs, const std::string& thresholds_name) {
  const std::span<const int64_t> features = attrs.Ints("nodes_featureids");
  const size_t count = features.size();
  const auto thresholds = TreeColumn<double>(attrs, thresholds_name, count);
  const auto missing = TreeColumn<int64_t>(attrs, "nodes_missing_value_tracks_true", count);
  const auto if_false = TreeColumn<int64_t>(attrs, "nodes_falsenodeids", count);
  const auto if_true = TreeColumn<int64_t>(attrs, "nodes_truenodeids", count);
  std::vector<TreeSplit> splits(count);
  for (size_t index = 0; index < count; ++index) {
    splits[index] = {.feature = features[index],
                     .threshold = thresholds[index],
                     .missing_is_true = missing[index] != 0,
                     .children = {if_false[index], if_true[index]}};
  }
  return splits;
}

// Finds nodes by their tree and their number in it.
class TreeNodeIndex {
 public:
  TreeNodeIndex(std::span<const int64_t> trees, std::span<const int64_t> ids) {
    entries_.reserve(trees.size());
    for (int64_t index = 0; index < std::ssize(trees); ++index) {
      entries_.push_back({trees[index], ids[index], index});
    }
    if (!std::is_sorted(entries_.begin(), entries_.end())) {
      std::sort(entries_.begin(), entries_.end());
    }
  }

  int64_t Find(int64_t tree, int64_t id) const {
    const auto found = std::lower_bound(entries_.begin(), entries_.end(), Entry{tree, id, 0});
    if (found == entries_.end() || (*found)[0] != tree || (*found)[1] != id) {
      ThrowInvalid("tree {} has no node {}", tree, id);
    }
    return (*found)[2];
  }

 private:
  using Entry = std::array<int64_t, 3>;
  std::vector<Entry> entries_;
};

// float32 is compared with float64 thresholds in float64, since rounding them could move a split.
bool NeedsWideTrees(const Expansion& steps) {
  const auto is_wide = [](const Attribute& attribute) {
    const auto* tensor = std::get_if<Tensor>(&attribute.value);
    return tensor != nullptr && tensor->dtype() == DType::kFloat64;
  };
  const std::vector<Attribute>& attributes = steps.attrs().entries();
  return steps.input(0)->dtype == DType::kFloat64 ||
         std::any_of(attributes.begin(), attributes.end(), is_wide);
}

int64_t ParseSplitMode(std::string_view name) {
  const int64_t mode =
      std::find(kSplitModes.begin(), kSplitModes.end(), name) - kSplitModes.begin();
  if (mode >= kMemberMode) ThrowInvalid("'{}' is not a mode that these trees can have", name);
  return mode;
}

Tensor BaseScores(const Attributes& attrs, int64_t targets, bool is_one_of_two) {
  Tensor base = ListAttribute(attrs, {"base_values", "base_values_as_tensor"});
  if (!base.defined() || base.shape()[0] == targets) return base;
  if (is_one_of_two && base.shape()[0] == 2) return Picked(base, Tensor::Zeros(DType::kInt64, {1}));
  ThrowInvalid("base_values has {} values, and needs {}", base.shape()[0], targets);
}

}  // namespace

TreeScores AddListedTrees(Expansion& steps, const std::string& prefix, int64_t targets) {
  const Attributes& attrs = steps.attrs();
  std::vector<TreeSplit> splits = ReadSplits(attrs, "nodes_values");
  const auto trees = TreeColumn<int64_t>(attrs, "nodes_treeids", splits.size());
  const TreeNodeIndex nodes(trees, TreeColumn<int64_t>(attrs, "nodes_nodeids", splits.size()));
  const std::span<const std::string> modes = attrs.Strings("nodes_modes");
  if (modes.size() != splits.size()) ThrowInvalid("nodes_modes needs one mode for each node");

  const std::span<const int64_t> ids = attrs.Ints(prefix + "_ids");
  const auto vote_trees = TreeColumn<int64_t>(attrs, prefix + "_treeids", ids.size());
  const auto vote_nodes = TreeColumn<int64_t>(attrs, prefix + "_nodeids", ids.size());
  const auto weights = TreeColumn<double>(attrs, prefix + "_weights", ids.size());
  TreeScores result;
  result.is_one_of_two =
      prefix == "class" && targets == 2 &&
      std::adjacent_find(ids.begin(), ids.end(), std::not_equal_to()) == ids.end();
  if (result.is_one_of_two) targets = 1;
  // A forest's leaves list every class, nearly all with the weight 0.
  const std::string_view aggregate = attrs.String("aggregate_function", "SUM");
  const bool skips_zeros = aggregate == "SUM" || aggregate == "AVERAGE";
  std::vector<std::vector<LeafVote>> votes(splits.size());
  for (size_t vote = 0; vote < ids.size(); ++vote) {
    result.has_negative_weights = result.has_negative_weights || weights[vote] < 0;
    std::vector<LeafVote>& of_leaf = votes[nodes.Find(vote_trees[vote], vote_nodes[vote])];
    if (weights[vote] == 0 && skips_zeros && !of_leaf.empty()) continue;
    if (skips_zeros && of_leaf.size() == 1 && of_leaf[0].weight == 0) of_leaf.clear();
    of_leaf.push_back({result.is_one_of_two ? 0 : ids[vote], weights[vote]});
  }

  ForestBuilder forest(targets, NeedsWideTrees(steps));
  std::vector<TreeChild> as_child(splits.size());
  for (size_t index = 0; index < splits.size(); ++index) {
    as_child[index] =
        modes[index] == "LEAF" ? forest.AddLeaf(votes[index]) : static_cast<TreeChild>(index);
  }
  // A tree's root is the first of its nodes in the lists.
  std::vector<TreeChild> roots;
  std::set<int64_t> seen_trees;
  for (size_t index = 0; index < splits.size(); ++index) {
    if (seen_trees.insert(trees[index]).second) roots.push_back(as_child[index]);
    if (as_child[index] < 0) continue;
    splits[index].mode = ParseSplitMode(modes[index]);
    for (TreeChild& child : splits[index].children)
      child = as_child[nodes.Find(trees[index], child)];
  }
  forest.AddTrees(splits, roots);
  result.scores = forest.Finish(steps, BaseScores(attrs, targets, result.is_one_of_two), aggregate);
  return result;
}

Value* AddLinkedTrees(Expansion& steps) {
  const Attributes& attrs = steps.attrs();
  ForestBuilder forest(attrs.Int("n_targets"), NeedsWideTrees(steps));
  const std::span<const int64_t> targets = attrs.Ints("leaf_targetids");
  const auto weights = TreeColumn<double>(attrs, "leaf_weights", targets.size());
  std::vector<TreeChild> leaves;
  for (size_t leaf = 0; leaf < targets.size(); ++leaf) {
    leaves.push_back(forest.AddLeaf(std::array{LeafVote{targets[leaf], weights[leaf]}}));
  }

  std::vector<TreeSplit> splits = ReadSplits(attrs, "nodes_splits");
  const auto modes = TreeColumn<int64_t>(attrs, "nodes_modes", splits.size());
  const std::array is_leaf = {TreeColumn<int64_t>(attrs, "nodes_falseleafs", splits.size()),
                              TreeColumn<int64_t>(attrs, "nodes_trueleafs", splits.size())};
  const Tensor sets = ListAttribute(attrs, {"membership_values"});
  const auto members =
      TreeColumn<double>(attrs, "membership_values", sets.defined() ? sets.shape()[0] : 0);
  auto next_member = members.begin();
  for (size_t index = 0; index < splits.size(); ++index) {
    TreeSplit& split = splits[index];
    split.mode = modes[index];
    if (split.mode < 0 || split.mode > kMemberMode) ThrowInvalid("{} is not a mode", split.mode);
    for (const size_t side : {0, 1}) {
      TreeChild& child = split.children[side];
      const bool to_leaf = is_leaf[side][index] != 0;
      if (child < 0 || (to_leaf && child >= std::ssize(leaves))) {
        ThrowInvalid("a tree leads to the missing node or leaf {}", child);
      }
      if (to_leaf) child = leaves[child];
    }
    if (split.mode != kMemberMode) continue;
    if (next_member == members.end()) ThrowInvalid("membership_values has too few sets");
    const auto end =
        std::find_if(next_member, members.end(), [](double x) { return std::isnan(x); });
    split.members.assign(next_member, end);
    std::sort(split.members.begin(), split.members.end());
    next_member = end == members.end() ? end : end + 1;
  }
  const std::span<const int64_t> roots = attrs.Ints("tree_roots");
  if (std::any_of(roots.begin(), roots.end(), [](int64_t root) { return root < 0; })) {
    ThrowInvalid("tree_roots has a negative entry");
  }
  forest.AddTrees(splits, roots);

  constexpr std::array kAggregates = {"AVERAGE", "SUM", "MIN", "MAX"};
  const int64_t aggregate = attrs.Int("aggregate_function", 1);
  if (aggregate < 0 || aggregate >= std::ssize(kAggregates)) {
    ThrowInvalid("aggregate_function is {}, and must be from 0 to 3", aggregate);
  }
  return forest.Finish(steps, {}, kAggregates[aggregate]);
}

}  // namespace lamina::onnx
