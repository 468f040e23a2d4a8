// Rotary positions, and the grouped attention over a cache that language models use.
#include <algorithm>
#include <cmath>

#include "base/options/option_spelling.h"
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
    for (const int input : {kGroupedQuery, kGroupedKey, kGroupedValue})
      RequireRank(e.operation(), input, 3);
    RequireOneElement(e.operation(), kTotalLength);
    if (e.attrs().Int("causal", 1) != 1) ThrowUnsupported("it must be causal");
    if (e.attrs().Flag("sliding_window_cache")) RefuseVisibleWindow();
  }

  void Expand() {
    std::vector<Value*> parts = SplitProjections();
    Value* length = e_.Dim(e_.input(kGroupedQuery), 1);
    IsPastFull() ? StartAfterPast() : FindStarts(length);
    if (e_.attrs().Flag("do_rotary")) {
      Value* positions = e_.input(kGroupedPositions);
      if (positions == nullptr) positions = e_.Plus(Unsqueezed(starts_, {1}), e_.CountUpTo(length));
      parts[kGroupedQuery] = Rotated(parts[kGroupedQuery], heads_, positions);
      parts[kGroupedKey] = Rotated(parts[kGroupedKey], groups_, positions);
    }
    Value* keys = Cached(parts[kGroupedKey], e_.input(kGroupedPastKey));
    Value* values = Cached(parts[kGroupedValue], e_.input(kGroupedPastValue));
    e_.SetOutput(0, e_.Cast(Attend(parts[kGroupedQuery], keys, values), keys->dtype));
    e_.SetOutput(1, keys);
    e_.SetOutput(2, values);
  }

 private:
  Value* Integer(int64_t value) { return e_.Scalar(DType::kInt64, static_cast<double>(value)); }
  Value* Unsqueezed(Value* tensor, const std::vector<int64_t>& axes) {
    return e_.Add("Unsqueeze", {tensor, e_.Ints(axes)});
  }

  // The queries, keys and values, each as [batch, length, heads * depth].
  std::vector<Value*> SplitProjections() {
    if (e_.input(kGroupedKey) != nullptr) {
      return {e_.input(kGroupedQuery), e_.input(kGroupedKey), e_.RequiredInput(kGroupedValue)};
    }
    const Shape& shape = e_.input(kGroupedQuery)->shape;
    const int64_t all_heads = heads_ + 2 * groups_;
    if (shape.has_rank() && shape[2] > 0 && shape[2] % all_heads == 0) {
      const int64_t depth = shape[2] / all_heads;
      Value* widths = e_.Ints({heads_ * depth, groups_ * depth, groups_ * depth});
      return e_.AddWithOutputs(3, "Split", {e_.input(kGroupedQuery), widths},
                               {{"axis", int64_t{2}}});
    }
    Value* packed = AddHeadAxis(e_, e_.input(kGroupedQuery), all_heads);
    std::vector<Value*> parts = e_.AddWithOutputs(
        3, "Split", {packed, e_.Ints({heads_, groups_, groups_})}, {{"axis", int64_t{2}}});
    for (Value*& part : parts) part = RemoveHeadAxis(e_, part);
    return parts;
  }

  // The compiler takes the lengths away where it keeps the cache itself. Every row of the past is
  // then valid.
  bool IsPastFull() const {
    return e_.input(kLastPositions) == nullptr && e_.input(kTotalLength) == nullptr &&
           e_.input(kGroupedPastKey) != nullptr && e_.input(kGroupedPastValue) != nullptr;
  }

  // A cache that drops its old rows gives the same results as a whole one, as long as it is Lamina
  // that keeps it, or there is none.
  void RefuseVisibleWindow() const {
    const Value* past = e_.input(kGroupedPastKey);
    const bool starts_empty = past == nullptr || (past->shape.rank() == 4 && past->shape[2] == 0);
    if (IsPastFull() || (starts_empty && !e_.Wants(1) && !e_.Wants(2))) return;
    ThrowUnsupported(
        "sliding_window_cache works only in a decoder whose cache Lamina keeps, which {} asks for",
        SpellOption("context"));
  }

  void StartAfterPast() { starts_ = e_.Dims(e_.input(kGroupedPastKey), 2, 3); }

  // A first prompt fills the whole length, and may be padded on the right. Later tokens end at each
  // row's last position.
  void FindStarts(Value* length) {
    total_ =
        e_.Add("Reshape", {e_.Cast(e_.RequiredInput(kTotalLength), DType::kInt64), e_.Ints({1})});
    Value* last = e_.Cast(e_.RequiredInput(kLastPositions), DType::kInt64);
    last = e_.Add("Reshape", {last, e_.Dims(e_.input(kGroupedQuery), 0, 1)},
                  {{"allowzero", int64_t{1}}});
    Value* start = e_.Add("Sub", {e_.Plus(last, Integer(1)), length});
    starts_ = e_.Add("Where", {e_.Add("Equal", {total_, length}), Integer(0), start});
  }

  Value* Rotated(Value* projection, int64_t heads, Value* positions) {
    Value* cosines = e_.RequiredInput(kGroupedCosines);
    return e_.Add("RotaryEmbedding",
                  {projection, cosines, e_.RequiredInput(kGroupedSines), positions},
                  {{"interleaved", e_.attrs().Int("rotary_interleaved", 0)},
                   {"num_heads", heads},
                   {"rotary_embedding_dim", RotatedSize(cosines)}});
  }

  // The valid rows of the past, then the new ones, then zeros. It is as long as the longer of the
  // past and the total.
  Value* Cached(Value* projection, Value* past) {
    Value* fresh = e_.Transpose(AddHeadAxis(e_, projection, groups_), HeadsAndLengthSwapped());
    if (IsPastFull()) return e_.Add("Concat", {past, fresh}, {{"axis", int64_t{2}}});
    Value* rows = past != nullptr ? past : fresh;
    Value* missing = e_.Add("Max", {e_.Add("Sub", {total_, e_.Dims(rows, 2, 3)}), Integer(0)});
    Value* pads = e_.Add("Concat", {e_.Ints({0}), missing}, {{"axis", int64_t{0}}});
    Value* grown = e_.Add("Pad", {rows, pads, nullptr, e_.Ints({2})});
    Value* valid = e_.Add(
        "Less", {Unsqueezed(e_.CountUpTo(e_.Dim(grown, 2)), {1}), Unsqueezed(starts_, {1, 2, 3})});
    Value* kept = e_.Add("Where", {valid, grown, e_.Scalar(grown->dtype, 0)});
    return e_.Add("TensorScatter", {kept, fresh, starts_}, {{"axis", int64_t{2}}});
  }

  Value* Attend(Value* projection, Value* keys, Value* values) {
    Value* queries = e_.Cast(AddHeadAxis(e_, projection, heads_), DType::kFloat32);
    const Attributes attributes = {{"scale", ScoreScale(e_, queries)},
                                   {"q_perm", HeadsAndLengthSwapped()},
                                   {"y_perm", HeadsAndLengthSwapped()},
                                   {"group", heads_ / groups_},
                                   {"softcap", e_.attrs().Float("softcap", 0)},
                                   {"causal", int64_t{1}},
                                   {"window", e_.attrs().Int("local_window_size", 0)}};
    std::vector<Value*> inputs = {queries, e_.Cast(keys, DType::kFloat32),
                                  e_.Cast(values, DType::kFloat32)};
    inputs.resize(fused::kFirstPositions + 1);
    inputs.back() = starts_;
    return RemoveHeadAxis(e_, e_.Main(e_.Add(fused::kAttention, inputs, attributes)));
  }

  Expansion& e_;
  int64_t heads_;
  int64_t groups_;
  Value* total_ = nullptr;   // [1]
  Value* starts_ = nullptr;  // [batch] or [1]: the position of each row's first new token.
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
         "causal do_rotary k_quant_type kv_cache_bit_width kv_num_heads local_window_size "
         "num_heads qk_output rotary_interleaved scale sliding_window_cache smooth_softmax softcap "
         "v_quant_type",
     .expand = [](Expansion& e) { GroupedAttentionExpander(e).Expand(); }},
};

}  // namespace

std::span<const Composite> DecoderComposites() { return kDecoderComposites; }

}  // namespace lamina::onnx
