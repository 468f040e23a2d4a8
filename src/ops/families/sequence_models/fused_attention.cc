#include <algorithm>
#include <cmath>

#include "ops/families/families.h"
#include "ops/families/math/layer_rules.h"
#include "ops/forms/attention_layout.h"
#include "ops/forms/cache.h"
#include "ops/forms/softmax.h"
#include "ops/fused.h"
#include "ops/iteration.h"

namespace lamina {
namespace {

Shape HeadPermutation(const Operation& op, std::string_view name) {
  const Shape identity = {0, 1, 2, 3};
  if (!op.attrs->Has(name)) return identity;
  const std::span<const int64_t> axes = op.attrs->Ints(name);
  if (!std::is_permutation(axes.begin(), axes.end(), identity.begin(), identity.end())) {
    ThrowInvalid("{} is not a permutation of four axes", name);
  }
  return Shape(axes);
}

HeadLayout PermutedLayout(const Shape& stored, const Shape& permutation) {
  HeadLayout layout{Permuted(stored, permutation.dims()), FilledShape(4, 0)};
  if (!stored.is_static()) return layout;
  const Shape strides = Permuted(DenseStrides(stored), permutation.dims());
  for (int axis = 0; axis < 4; ++axis) {
    if (layout.shape[axis] != 1) layout.strides[axis] = strides[axis];
  }
  return layout;
}

// The batch and the heads of the keys or values, as the queries meet them.
Shape ServedHeads(const Shape& operand, int64_t group) {
  return {operand[0], group == 1 ? operand[1] : MulDims(operand[1], group)};
}

void CheckAttentionTypes(const Operation& op) {
  RequireType(op, fused::kQuery, {DType::kFloat32});
  for (const int input : {fused::kKey, fused::kValue}) {
    RequireType(op, input,
                op.has_input(fused::kKeyCounts) ? kCacheTypes : TypeSet{DType::kFloat32});
  }
  RequireType(op, fused::kMask, {DType::kFloat32, DType::kBool});
  RequireType(op, fused::kSecondMask, {DType::kFloat32});
  RequireType(op, fused::kFilled, kBoolType);
  for (const int input : {fused::kKeyCounts, fused::kFirstPositions}) {
    RequireType(op, input, {DType::kInt64});
  }
}

Shape BroadcastWithMask(const Operation& op, int input, const Shape& scores) {
  if (!op.has_input(input)) return scores;
  if (op.input(input).rank() > 4) ThrowInvalid("the mask has more than four axes");
  Shape mask = AttentionInputLayout(op, input).shape;
  if (op.has_input(fused::kKeyCounts) && (!IsKnown(scores[3]) || mask[3] < scores[3])) mask[3] = 1;
  if (input == fused::kSecondMask && op.attrs->Flag("cycles_mask")) {
    if (mask[0] == 0 || (IsKnown(mask[0]) && IsKnown(scores[0]) && scores[0] % mask[0] != 0)) {
      ThrowInvalid("{} masks cannot repeat over a batch of {}", mask[0], scores[0]);
    }
    mask[0] = 1;
  }
  return Broadcast(scores, mask);
}

void InferFusedAttention(const Operation& op) {
  CheckAttentionTypes(op);
  const AttentionRules rules = AttentionRules::Read(op);
  const Shape query = AttentionInputLayout(op, fused::kQuery).shape;
  const Shape key = AttentionInputLayout(op, fused::kKey).shape;
  const Shape value = AttentionInputLayout(op, fused::kValue).shape;
  MergeDims(query[3], key[3], "the depth of queries and keys");
  const Shape heads = Broadcast(Broadcast(SubShape(query, 0, 2), ServedHeads(key, rules.group)),
                                ServedHeads(value, rules.group));
  Shape scores = {heads[0], heads[1], query[2], key[2]};
  for (const int mask : fused::kAttentionMasks) scores = BroadcastWithMask(op, mask, scores);
  MergeDims(scores[3], value[2], "the number of keys");
  for (const int input : {fused::kKeyCounts, fused::kFirstPositions}) {
    RequireBroadcastsTo(op, input, {scores[0]});
  }
  SetOutput(
      op, 0, DType::kFloat32,
      Permuted({scores[0], scores[1], scores[2], value[3]}, HeadPermutation(op, "y_perm").dims()));
}

class ReferenceAttention {
 public:
  explicit ReferenceAttention(const Operation& op)
      : op_(op), rules_(AttentionRules::Read(op)), result_(AttentionOutputLayout(op)) {
    for (int input = fused::kQuery; input <= fused::kSecondMask; ++input) {
      layouts_[input] = AttentionInputLayout(op, input);
    }
  }

  void Run(Workspace workspace) const {
    const int64_t stored_keys = layouts_[fused::kValue].shape[2];
    const std::span<double> weights = workspace.Take<double>(stored_keys);
    ForEachIndex(SubShape(result_.shape, 0, 3), [&](const Shape& at) {
      const int64_t count = AttentionKeyCount(op_, at[0], stored_keys);
      const KeyRange seen = rules_.VisibleKeys(count, AttentionFirstPosition(op_, at[0]) + at[2]);
      Attend(at, seen, weights.first((rules_.weighs_later ? count : seen.end) - seen.begin));
    });
  }

 private:
  // `at` is the query's image, head and row.
  double Read(int input, const Shape& at, int64_t row, int64_t column) const {
    const HeadLayout& layout = layouts_[input];
    const TensorView& tensor = op_.input(input);
    const int64_t head =
        input == fused::kKey || input == fused::kValue ? at[1] / rules_.group : at[1];
    const int64_t image = at[0] % layout.shape[0];
    if (tensor.dtype != DType::kInt8)
      return tensor.DoubleAt(layout.Index(image, head, row, column));
    return ReadCached(tensor, layout.Index(image, head, row, 0), layout.shape[3], column);
  }

  double Score(const Shape& at, int64_t key, bool is_seen) const {
    double score = 0;
    for (int64_t column = 0; column < layouts_[fused::kKey].shape[3]; ++column) {
      score += Read(fused::kQuery, at, at[2], column) * Read(fused::kKey, at, key, column);
    }
    score *= rules_.scale;
    if (rules_.softcap > 0) score = rules_.softcap * std::tanh(score / rules_.softcap);
    if (!is_seen) return score - HUGE_VAL;
    if (op_.has_input(fused::kFilled) &&
        (Read(fused::kFilled, at, at[2], key) != 0) == rules_.fills_where) {
      score = rules_.fill;
    }
    for (const int mask : {fused::kMask, fused::kSecondMask}) {
      if (!op_.has_input(mask)) continue;
      double added = Read(mask, at, at[2], key);
      if (op_.input(mask).dtype == DType::kBool) added = added != 0 ? 0 : -HUGE_VAL;
      // Rounded as the unfused graph would, where a large mask swallows the score.
      score = static_cast<float>(score + added);
    }
    return score;
  }

  void Attend(const Shape& at, KeyRange seen, std::span<double> weights) const {
    const int64_t keys = std::ssize(weights);
    for (int64_t key = 0; key < keys; ++key) {
      weights[key] = Score(at, seen.begin + key, key < seen.size());
    }
    rules_.zeroed == fused::ZeroedRows::kNone ? SoftmaxInPlace(weights)
                                              : SoftmaxOfVisibleKeys(weights);
    if (rules_.zeroed == fused::ZeroedRows::kEveryNan) {
      std::replace_if(
          weights.begin(), weights.end(), [](double p) { return std::isnan(p); }, 0.0);
    }
    for (int64_t column = 0; column < result_.shape[3]; ++column) {
      double sum = 0;
      for (int64_t key = 0; key < keys; ++key) {
        sum += weights[key] * Read(fused::kValue, at, seen.begin + key, column);
      }
      op_.output(0).as<float>()[result_.Index(at[0], at[1], at[2], column)] =
          static_cast<float>(sum);
    }
  }

  const Operation& op_;
  AttentionRules rules_;
  HeadLayout result_;
  HeadLayout layouts_[fused::kSecondMask + 1];
};

int64_t FusedAttentionWorkspace(const Operation& op) {
  return Workspace::BytesFor<double>(AttentionInputLayout(op, fused::kValue).shape[2]);
}

int64_t OneForImage(const TensorView& numbers, int64_t image) {
  return numbers.as<int64_t>()[numbers.count() == 1 ? 0 : image];
}

// What one image's queries see. Without the data, they come last in a full cache.
struct KeysAndPosition {
  KeysAndPosition(const Operation& op, int64_t image, int64_t queries)
      : keys(AttentionInputLayout(op, fused::kValue).shape[2]) {
    if (op.has_value(fused::kKeyCounts)) {
      keys = std::clamp<int64_t>(OneForImage(op.input(fused::kKeyCounts), image), 0, keys);
    }
    const bool is_open =
        op.has_input(fused::kFirstPositions) && !op.has_value(fused::kFirstPositions);
    position = is_open ? std::max<int64_t>(keys - queries, 0) : AttentionFirstPosition(op, image);
  }

  int64_t keys;
  int64_t position;
};

double FusedAttentionFlops(const Operation& op) {
  const AttentionRules rules = AttentionRules::Read(op);
  const Shape result = AttentionOutputLayout(op).shape;
  const bool images_differ =
      op.has_value(fused::kKeyCounts) || op.has_value(fused::kFirstPositions);
  double pairs = 0;  // Of a query and a key that it sees, in one head.
  for (int64_t image = 0; image < (images_differ ? result[0] : 1); ++image) {
    const KeysAndPosition seen(op, image, result[2]);
    // The count of keys is linear in the position, but for the edges.
    const int64_t keys = rules.VisibleKeys(seen.keys, seen.position + result[2] / 2).size() +
                         rules.VisibleKeys(seen.keys, seen.position + (result[2] - 1) / 2).size();
    pairs += static_cast<double>(keys) / 2 * static_cast<double>(result[2]);
  }
  if (!images_differ) pairs *= static_cast<double>(result[0]);
  const auto depth = static_cast<double>(AttentionInputLayout(op, fused::kKey).shape[3]);
  return 2 * pairs * static_cast<double>(result[1]) * (depth + static_cast<double>(result[3]));
}

std::optional<int64_t> TrafficOfAttention(const Operation& op) {
  if (!op.has_input(fused::kKeyCounts)) return std::nullopt;
  int64_t bytes = op.output(0).size_bytes();
  for (const int input : {fused::kQuery, fused::kMask, fused::kFilled, fused::kSecondMask}) {
    if (op.has_input(input)) bytes += op.input(input).size_bytes();
  }
  for (const int input : {fused::kKey, fused::kValue}) {
    const Shape shape = AttentionInputLayout(op, input).shape;
    const DType dtype = op.input(input).dtype;
    bytes += AttentionKeysRead(op) * shape[1] * CacheWidth(dtype, shape[3]) * ElementSize(dtype);
  }
  return bytes;
}

constexpr OpDef kFusedAttentionOps[] = {
    {.name = fused::kAttention,
     .inputs = {3, 8},
     .attributes = "scale q_perm k_perm v_perm y_perm zero_masked_rows group softcap fill "
                   "fills_where cycles_mask causal window weighs_later",
     .infer = InferFusedAttention,
     .run = [](const Operation& op, Workspace workspace) { ReferenceAttention(op).Run(workspace); },
     .workspace_bytes = FusedAttentionWorkspace,
     .flops = FusedAttentionFlops,
     .traffic_bytes = TrafficOfAttention},
};

// No tensor is this long, and sums of a few such numbers cannot overflow.
constexpr int64_t kFarthestPosition = int64_t{1} << 60;

}  // namespace

AttentionRules AttentionRules::Read(const Operation& op) {
  const Attributes& attrs = *op.attrs;
  const int64_t zeroed = attrs.Int("zero_masked_rows", 0);
  if (zeroed < 0 || zeroed > static_cast<int64_t>(fused::ZeroedRows::kMasked)) {
    ThrowInvalid("zero_masked_rows is {}, and must be from 0 to 2", zeroed);
  }
  AttentionRules rules = {
      .scale = attrs.Float("scale", 1),
      .softcap = attrs.Float("softcap", 0),
      .fill = attrs.Float("fill", 0),
      .fills_where = attrs.Flag("fills_where"),
      .causal = attrs.Flag("causal"),
      .weighs_later = attrs.Flag("weighs_later"),
      .zeroed = static_cast<fused::ZeroedRows>(zeroed),
      .window = std::clamp<int64_t>(attrs.Int("window", 0), 0, kFarthestPosition),
      .group = CountAttribute(op, "group", 1)};
  if (rules.causal && rules.zeroed == fused::ZeroedRows::kNone) {
    rules.zeroed = fused::ZeroedRows::kMasked;
  }
  return rules;
}

KeyRange AttentionRules::VisibleKeys(int64_t keys, int64_t position, int64_t queries) const {
  if (!causal) return {0, keys};
  const int64_t end = std::clamp<int64_t>(position + queries, 0, keys);
  return {window > 0 ? std::clamp<int64_t>(position + 1 - window, 0, end) : 0, end};
}

int64_t AttentionKeyCount(const Operation& op, int64_t image, int64_t stored_keys) {
  if (!op.has_input(fused::kKeyCounts)) return stored_keys;
  const int64_t count =
      std::clamp<int64_t>(OneForImage(op.input(fused::kKeyCounts), image), 0, stored_keys);
  for (const int mask : fused::kAttentionMasks) {
    if (!op.has_input(mask) || op.input(mask).rank() == 0) continue;
    const int64_t covered = op.input(mask).shape.back();
    if (covered != 1 && covered < count) {
      ThrowInvalid("the mask covers {} keys, but there are {}", covered, count);
    }
  }
  return count;
}

int64_t AttentionFirstPosition(const Operation& op, int64_t image) {
  if (!op.has_input(fused::kFirstPositions)) return 0;
  return std::clamp(OneForImage(op.input(fused::kFirstPositions), image), -kFarthestPosition,
                    kFarthestPosition);
}

int64_t AttentionKeysRead(const Operation& op) {
  const AttentionRules rules = AttentionRules::Read(op);
  const Shape result = AttentionOutputLayout(op).shape;
  int64_t rows = 0;
  for (int64_t image = 0; image < result[0]; ++image) {
    const KeysAndPosition seen(op, image, result[2]);
    rows += rules.VisibleKeys(seen.keys, seen.position, result[2]).size();
  }
  return rows;
}

HeadLayout AttentionInputLayout(const Operation& op, int input) {
  if (input >= fused::kMask) {
    const Shape given = op.has_input(input) ? op.input(input).shape : Shape();
    Shape shape = FilledShape(4 - given.rank(), given.has_rank() ? 1 : kUnknownDim);
    for (const int64_t size : given) shape.push_back(size);
    return PermutedLayout(shape, {0, 1, 2, 3});
  }
  constexpr std::string_view kPermutations[] = {"q_perm", "k_perm", "v_perm"};
  const Shape permutation = HeadPermutation(op, kPermutations[input]);
  HeadLayout layout = PermutedLayout(ShapeOfRank(op, input, 4), permutation);
  const DType dtype = op.input(input).dtype;
  if (dtype != DType::kFloat32 && permutation[3] != 3) {
    ThrowInvalid("the depth of a cache of {} must be its last axis", DTypeName(dtype));
  }
  layout.shape[3] = CacheDepth(dtype, layout.shape[3]);
  return layout;
}

HeadLayout AttentionOutputLayout(const Operation& op) {
  const Shape permutation = HeadPermutation(op, "y_perm");
  Shape inverse = permutation;
  for (int axis = 0; axis < 4; ++axis) inverse[static_cast<int>(permutation[axis])] = axis;
  return PermutedLayout(op.output(0).shape, inverse);
}

Family<OpDef> FusedAttentionOps() { return kFamilyOf<kFusedAttentionOps>; }

}  // namespace lamina
