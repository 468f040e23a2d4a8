// Rotary positions, and the grouped attention over a cache that language models use.
#include <algorithm>
#include <cmath>

#include "import/onnx/microsoft/composites.h"
#include "ops/fused.h"
#include "ops/operands.h"

namespace lamina::onnx {
namespace {

// How much of a head turns, by cosines of [positions, pairs]; 0 if that is not known.
int64_t RotatedSize(const Value* cosines) {
  return cosines->shape.rank() == 2 ? CheckedMul(std::max<int64_t>(cosines->shape[1], 0), 2) : 0;
}

void ExpandRotaryEmbedding(Expansion& e) {
  Value* x = e.input(0);
  Value* positions = e.input(1);
  if (e.attrs().Flag("is_packed_batching")) ThrowUnsupported("packed batches are not supported");
  if (!x->shape.has_rank() || !positions->shape.has_rank()) {
    ThrowUnsupported("the ranks of the input and the positions must be known");
  }
  RequireRank(e.operation(), 0, 3, 4);
  if (positions->shape.rank() < 2) {  // The position of the first token.
    RequireOneElement(e.operation(), 1);
    Value* row = e.Plus(e.CountUpTo(e.Dim(x, -2)), positions);
    positions = e.Add("Unsqueeze", {row, e.Ints({0})});
  }
  Attributes attributes = e.AttributesAmong({"interleaved", "rotary_embedding_dim"});
  const auto rotated = [&](Value* heads) {
    return e.Main(e.Add("RotaryEmbedding", {heads, e.input(2), e.input(3), positions}, attributes));
  };
  if (x->shape.rank() == 4) return e.SetOutput(0, rotated(x));

  // Unless only a part turns, the cosines give the size of a head, whatever num_heads says.
  const bool partial = e.attrs().Int("rotary_embedding_dim", 0) != 0;
  const int64_t depth = RotatedSize(e.input(2));
  if (partial || (depth > 0 && IsKnown(x->shape[2]))) {
    attributes.Set("num_heads", partial ? HeadCount(e, "num_heads") : x->shape[2] / depth);
    return e.SetOutput(0, rotated(x));
  }
  Value* pairs = e.Dims(e.input(2), 1, 2);
  Value* target =
      e.Add("Concat", {e.Ints({0, 0, -1}), e.Plus(pairs, pairs)}, {{"axis", int64_t{0}}});
  Value* heads = e.Transpose(e.Add("Reshape", {x, target}), HeadsAndLengthSwapped());
  e.SetOutput(0, RemoveHeadAxis(e, e.Transpose(rotated(heads), HeadsAndLengthSwapped())));
}

enum GroupedInput {
  kGroupedQuery,
  kGroupedKey,
  kGroupedValue,
  kGroupedPastKey,
  kGroupedPastValue,
  kLastPositions,  // seqlens_k: for each row, the number of valid tokens less one.
  kTotalLength,
  kGroupedCosines,
  kGroupedSines,
  kGroupedPositions,
  kFirstUnsupportedInput,
};

class GroupedAttentionExpander {
 public:
  explicit GroupedAttentionExpander(Expansion& e)
      : e_(e), heads_(HeadCount(e, "num_heads")), groups_(HeadCount(e, "kv_num_heads")) {
    if (heads_ % groups_ != 0) ThrowInvalid("num_heads is not a multiple of kv_num_heads");
    if (e.operation().input_count() > kFirstUnsupportedInput ||
        e.attrs().Int("smooth_softmax", 0) == 1) {
      ThrowUnsupported(
          "attention_bias, head_sink, smooth_softmax and quantised caches are not supported");
    }
    RequireRank(e.operation(), kGroupedQuery, 3);
    RequireOneElement(e.operation(), kTotalLength);
  }

  void Expand() {
    std::vector<Value*> heads = SplitHeads();
    FindPositions();
    if (e_.attrs().Flag("do_rotary")) {
      for (const int part : {kGroupedQuery, kGroupedKey}) heads[part] = Rotated(heads[part]);
    }
    Value* keys = Cached(heads[kGroupedKey], e_.input(kGroupedPastKey));
    Value* values = Cached(heads[kGroupedValue], e_.input(kGroupedPastValue));
    e_.SetOutput(0, e_.Cast(Attend(heads[kGroupedQuery], keys, values), keys->dtype));
    e_.SetOutput(1, keys);
    e_.SetOutput(2, values);
  }

 private:
  Value* Integer(int64_t value) { return e_.Scalar(DType::kInt64, static_cast<double>(value)); }
  Value* Unsqueezed(Value* tensor, const std::vector<int64_t>& axes) {
    return e_.Add("Unsqueeze", {tensor, e_.Ints(axes)});
  }

  // The queries, keys and values, each as [batch, heads, length, depth].
  std::vector<Value*> SplitHeads() {
    const auto split = [this](int input, int64_t count) {
      return e_.Transpose(AddHeadAxis(e_, e_.RequiredInput(input), count), HeadsAndLengthSwapped());
    };
    if (e_.input(kGroupedKey) != nullptr) {
      return {split(kGroupedQuery, heads_), split(kGroupedKey, groups_),
              split(kGroupedValue, groups_)};
    }
    return e_.AddWithOutputs(
        3, "Split",
        {split(kGroupedQuery, heads_ + 2 * groups_), e_.Ints({heads_, groups_, groups_})},
        {{"axis", int64_t{1}}});
  }

  // A first prompt fills the whole length, and may be padded on the right. Later tokens end at each
  // row's last position.
  void FindPositions() {
    Value* length = e_.Dim(e_.input(kGroupedQuery), 1);
    total_ =
        e_.Add("Reshape", {e_.Cast(e_.RequiredInput(kTotalLength), DType::kInt64), e_.Ints({1})});
    Value* last = e_.Cast(e_.RequiredInput(kLastPositions), DType::kInt64);
    last = e_.Add("Reshape", {last, e_.Dims(e_.input(kGroupedQuery), 0, 1)},
                  {{"allowzero", int64_t{1}}});
    Value* start = e_.Add("Sub", {e_.Plus(last, Integer(1)), length});
    starts_ = e_.Add("Where", {e_.Add("Equal", {total_, length}), Integer(0), start});
    positions_ = e_.Plus(Unsqueezed(starts_, {1}), e_.CountUpTo(length));
  }

  Value* Rotated(Value* heads) {
    Value* cosines = e_.RequiredInput(kGroupedCosines);
    Value* given = e_.input(kGroupedPositions);
    return e_.Add(
        "RotaryEmbedding",
        {heads, cosines, e_.RequiredInput(kGroupedSines), given != nullptr ? given : positions_},
        {{"interleaved", e_.attrs().Int("rotary_interleaved", 0)},
         {"rotary_embedding_dim", RotatedSize(cosines)}});
  }

  // The valid rows of the past, then the new ones, then zeros. It is as long as the longer of the
  // past and the total.
  Value* Cached(Value* fresh, Value* past) {
    Value* rows = past != nullptr ? past : fresh;
    Value* missing = e_.Add("Max", {e_.Add("Sub", {total_, e_.Dims(rows, 2, 3)}), Integer(0)});
    Value* pads = e_.Add("Concat", {e_.Ints({0}), missing}, {{"axis", int64_t{0}}});
    Value* grown = e_.Add("Pad", {rows, pads, nullptr, e_.Ints({2})});
    Value* valid = e_.Add(
        "Less", {Unsqueezed(e_.CountUpTo(e_.Dim(grown, 2)), {1}), Unsqueezed(starts_, {1, 2, 3})});
    Value* kept = e_.Add("Where", {valid, grown, e_.Scalar(grown->dtype, 0)});
    return e_.Add("TensorScatter", {kept, fresh, starts_}, {{"axis", int64_t{2}}});
  }

  // [batch, 1, queries of a group, keys]: zero where the query sees the key.
  Value* AddedScores(Value* keys) {
    Value* own = Unsqueezed(e_.Add("Tile", {positions_, e_.Ints({1, heads_ / groups_})}), {1, 3});
    Value* distance = e_.Add("Sub", {own, e_.CountUpTo(e_.Dim(keys, 2))});
    Value* visible = e_.Add("GreaterOrEqual", {distance, Integer(0)});
    if (const int64_t window = e_.attrs().Int("local_window_size", -1); window > 0) {
      visible = e_.Add("And", {visible, e_.Add("Less", {distance, Integer(window)})});
    }
    return e_.Add("Where",
                  {visible, e_.Scalar(DType::kFloat32, 0), e_.Scalar(DType::kFloat32, -HUGE_VAL)});
  }

  // The heads of a group read the same keys, so their queries are taken as those of one head.
  Value* Attend(Value* queries, Value* keys, Value* values) {
    queries = e_.Cast(queries, DType::kFloat32);
    Attributes attributes = {{"scale", ScoreScale(e_, queries)}};
    const float cap = e_.attrs().Float("softcap", 0);
    if (cap > 0) attributes.Set("softcap", cap);
    Value* grouped = e_.Add("Reshape", {queries, e_.Ints({0, groups_, -1, 0})});
    Value* result = e_.Main(e_.Add(cap > 0 ? "Attention" : fused::kAttention,
                                   {grouped, e_.Cast(keys, DType::kFloat32),
                                    e_.Cast(values, DType::kFloat32), AddedScores(keys)},
                                   attributes));
    Value* by_head =
        e_.Add("Reshape", {result, e_.Add("Shape", {queries})}, {{"allowzero", int64_t{1}}});
    return RemoveHeadAxis(e_, e_.Transpose(by_head, HeadsAndLengthSwapped()));
  }

  Expansion& e_;
  int64_t heads_;
  int64_t groups_;
  Value* total_ = nullptr;      // [1]
  Value* starts_ = nullptr;     // [batch]: the position of each row's first new token.
  Value* positions_ = nullptr;  // [batch, length]
};

constexpr Composite kDecoderComposites[] = {
    {.name = "com.microsoft.RotaryEmbedding",
     .inputs = {4, 4},
     .attributes = "interleaved is_packed_batching num_heads rotary_embedding_dim scale",
     .expand = ExpandRotaryEmbedding},
    {.name = "com.microsoft.GroupQueryAttention",
     .inputs = {1, 14},
     .outputs = {1, 4},
     .attributes =
         "do_rotary k_quant_type kv_cache_bit_width kv_num_heads local_window_size "
         "num_heads qk_output rotary_interleaved scale smooth_softmax softcap v_quant_type",
     .expand = [](Expansion& e) { GroupedAttentionExpander(e).Expand(); }},
};

}  // namespace

std::span<const Composite> DecoderComposites() { return kDecoderComposites; }

}  // namespace lamina::onnx
