// Attention, with or without its projections. All forms compute in float32.
#include <algorithm>
#include <cmath>
#include <limits>

#include "import/onnx/microsoft/composites.h"
#include "ops/fused.h"
#include "ops/operands.h"

namespace lamina::onnx {
namespace {

constexpr float kLowestScore = std::numeric_limits<float>::lowest();

// Queries, keys or values, in whichever order of axes spares a copy.
struct Heads {
  Value* tensor = nullptr;
  bool length_first = true;  // [batch, length, heads, depth], not [batch, heads, length, depth].

  int length_axis() const { return length_first ? 1 : 2; }
};

class AttentionExpander {
 public:
  explicit AttentionExpander(Expansion& e) : e_(e), heads_(HeadCount(e, "num_heads")) {
    for (const std::string_view flag : {"do_rotary", "past_present_share_buffer"}) {
      if (e.attrs().Flag(flag)) ThrowUnsupported("{} is not supported", flag);
    }
  }

  // Attention(input, weights, bias, mask, past, score_bias).
  void ExpandProjecting() {
    RequireRank(e_.operation(), 0, 3);
    RequireRank(e_.operation(), 1, 2);
    const std::vector<Value*> weights = SplitInThree(e_.input(1));
    const std::vector<Value*> biases = SplitInThree(e_.input(2));
    for (int part = 0; part < 3; ++part) {
      SetHeads(part, e_.Plus(e_.Add("MatMul", {e_.input(0), weights[part]}), biases[part]));
    }
    ExtendByJointPast(4);
    Attend(e_.input(3), e_.input(5), e_.input(0)->dtype);
  }

  // QAttention(input, weights, bias, input_scale, weight_scale, mask, input_zero_point,
  // weight_zero_point, past).
  void ExpandQuantized() {
    RequireRank(e_.operation(), 0, 3);
    RequireRank(e_.operation(), 1, 2);
    const auto split_columns = [this](Value* numbers) {
      if (numbers == nullptr) return SplitInThree(nullptr);
      return SplitInThree(e_.Add("Expand", {numbers, e_.Dims(e_.input(1), 1, 2)}));
    };
    const std::vector<Value*> weights = SplitInThree(e_.input(1));
    const std::vector<Value*> biases = SplitInThree(e_.input(2));
    const std::vector<Value*> scales = split_columns(e_.input(4));
    const std::vector<Value*> zero_points = split_columns(e_.input(7));
    for (int part = 0; part < 3; ++part) {
      Value* product = AddCodedProduct(e_, {e_.input(0), e_.input(3), e_.input(6)},
                                       {weights[part], scales[part], zero_points[part]});
      SetHeads(part, e_.Plus(product, biases[part]));
    }
    ExtendByJointPast(8);
    Attend(e_.input(5), nullptr, e_.input(3)->dtype);
  }

  // MultiHeadAttention(query, key, value, bias, mask, score_bias, past_key, past_value).
  void ExpandMultiHead() {
    if (e_.input(1) == nullptr || e_.input(2) == nullptr) {
      ThrowUnsupported("packed queries, keys and values are not supported");
    }
    if (e_.input(8) != nullptr || e_.input(9) != nullptr) {
      ThrowUnsupported("past_sequence_length and cache_indirection are not supported");
    }
    if (!e_.input(1)->shape.has_rank()) ThrowUnsupported("the rank of the key must be known");
    // Cross attention is given the heads of a cache, to which the bias was already added.
    const bool cached = e_.input(1)->shape.rank() == 4;
    for (int part = 0; part < 3; ++part) {
      const bool has_heads = cached && part > 0;
      RequireRank(e_.operation(), part, has_heads ? 4 : 3);
      if (has_heads) {
        operands_[part] = {e_.input(part), false};
      } else {
        SetHeads(part, e_.Plus(e_.input(part), PartOfBias(part)));
      }
    }
    if ((e_.input(6) == nullptr) != (e_.input(7) == nullptr)) {
      ThrowInvalid("past_key and past_value must be given together");
    }
    for (int part = 1; part < 3; ++part) {
      if (e_.input(6) != nullptr || e_.Wants(part)) Extend(part, e_.input(5 + part));
      if (e_.Wants(part)) e_.SetOutput(part, operands_[part].tensor);
    }
    Attend(e_.input(4), e_.input(5), e_.input(0)->dtype);
  }

 private:
  // Along the last axis, into the parts for queries, keys and values.
  std::vector<Value*> SplitInThree(Value* joined) {
    if (joined == nullptr) return {nullptr, nullptr, nullptr};
    const std::span<const int64_t> sizes = e_.attrs().Ints("qkv_hidden_sizes");
    Attributes attributes = {{"axis", int64_t{-1}}};
    if (sizes.empty()) attributes.Set("num_outputs", int64_t{3});
    Value* listed = sizes.empty() ? nullptr : e_.Ints({sizes.begin(), sizes.end()});
    return e_.AddWithOutputs(3, "Split", {joined, listed}, attributes);
  }

  // Keys are as wide as queries, and values take the rest.
  Value* PartOfBias(int part) {
    Value* bias = e_.input(3);
    if (bias == nullptr) return nullptr;
    Value* width = e_.Dims(e_.input(0), 2, 3);
    Value* begin = e_.Add("Mul", {width, e_.Ints({part})});
    return e_.Add("Slice", {bias, begin, part < 2 ? e_.Plus(begin, width) : e_.Dims(bias, 0, 1)});
  }

  void SetHeads(int part, Value* joined) { operands_[part] = {AddHeadAxis(e_, joined, heads_)}; }

  // Puts the keys or values in a cache's order, after those of `past` if that is given.
  void Extend(int part, Value* past) {
    Heads& heads = operands_[part];
    if (heads.length_first) heads = {e_.Transpose(heads.tensor, HeadsAndLengthSwapped()), false};
    if (past == nullptr) return;
    heads.tensor = e_.Add("Concat", {past, heads.tensor}, {{"axis", int64_t{2}}});
    past_ = past;
  }

  // The past and the present hold the keys and then the values, along a first axis of two.
  void ExtendByJointPast(int input) {
    RequireShape(e_.operation(), input, {2, kUnknownDim, heads_, kUnknownDim, kUnknownDim});
    Value* past = e_.input(input);
    if (past == nullptr && !e_.Wants(1)) return;
    std::vector<Value*> present;
    for (int part = 1; part < 3; ++part) {
      Extend(part, past != nullptr ? e_.Add("Gather", {past, e_.Scalar(DType::kInt64, part - 1)})
                                   : nullptr);
      present.push_back(e_.Add("Unsqueeze", {operands_[part].tensor, e_.Ints({0})}));
    }
    e_.SetOutput(1, e_.Add("Concat", present, {{"axis", int64_t{0}}}));
  }

  Value* LengthOf(int part) {
    return e_.Dim(operands_[part].tensor, operands_[part].length_axis());
  }

  // [batch, keys], from a vector that starts with each row's end. Where it is twice as long as the
  // batch, each row's start follows.
  Value* KeysWithinBounds(Value* bounds) {
    Value* keys = e_.Cast(e_.CountUpTo(LengthOf(1)), bounds->dtype);
    const auto column = [this](Value* vector) {
      return e_.Add("Unsqueeze", {vector, e_.Ints({1})});
    };
    if (ProvablyEqual(bounds->shape[0], DimOf(e_.input(0)->shape, 0))) {
      return e_.Add("Less", {keys, column(bounds)});
    }
    Value* batch = e_.Dim(e_.input(0), 0);
    Value* rows = e_.CountUpTo(batch);
    Value* has_starts = e_.Add("Equal", {e_.Dim(bounds, 0), e_.Plus(batch, batch)});
    Value* offset = e_.Add("Mul", {batch, e_.Cast(has_starts, DType::kInt64)});
    Value* starts = e_.Add("Where", {has_starts, e_.Add("Gather", {bounds, e_.Plus(rows, offset)}),
                                     e_.Scalar(bounds->dtype, 0)});
    Value* before_end = e_.Add("Less", {keys, column(e_.Add("Gather", {bounds, rows}))});
    return e_.Add("And", {before_end, e_.Add("GreaterOrEqual", {keys, column(starts)})});
  }

  // What the mask adds to the scores. It holds bounds, or a flag for each key, or one for each
  // query and key.
  Value* PaddingScores(Value* mask) {
    const int rank = mask->shape.rank();
    if (rank < 1 || rank > 3) ThrowUnsupported("the mask must have a known rank, from 1 to 3");
    Value* visible =
        rank == 1 ? KeysWithinBounds(mask) : e_.Add("Greater", {mask, e_.Scalar(mask->dtype, 0)});
    const float hidden = std::max(e_.attrs().Float("mask_filter_value", -10000), kLowestScore);
    Value* scores = e_.Add(
        "Where", {visible, e_.Scalar(DType::kFloat32, 0), e_.Scalar(DType::kFloat32, hidden)});
    return e_.Add("Unsqueeze", {scores, rank == 3 ? e_.Ints({1}) : e_.Ints({1, 2})});
  }

  // [queries, keys]: the lowest score for each key that comes after the query.
  Value* CausalScores() {
    Value* queries = e_.CountUpTo(LengthOf(0));
    if (past_ != nullptr) queries = e_.Plus(queries, e_.Dim(past_, 2));
    Value* later = e_.Add(
        "Greater", {e_.CountUpTo(LengthOf(1)), e_.Add("Unsqueeze", {queries, e_.Ints({1})})});
    return e_.Add("Where",
                  {later, e_.Scalar(DType::kFloat32, kLowestScore), e_.Scalar(DType::kFloat32, 0)});
  }

  // A query whose own keys all have the lowest score weighs the later ones equally with them.
  bool HidesLaterKeys(const Value* mask) const {
    return e_.attrs().Flag("unidirectional") &&
           (mask == nullptr || e_.attrs().Float("mask_filter_value", 0) > kLowestScore / 2);
  }

  Value* AddedScores(Value* mask, Value* score_bias) {
    Value* added = mask != nullptr ? PaddingScores(mask) : nullptr;
    if (e_.attrs().Flag("unidirectional") && !HidesLaterKeys(mask)) {
      Value* causal = CausalScores();
      added = added != nullptr ? e_.Add("Min", {added, causal}) : causal;
    }
    return score_bias != nullptr ? e_.Plus(e_.Cast(score_bias, DType::kFloat32), added) : added;
  }

  void Attend(Value* mask, Value* score_bias, DType dtype) {
    constexpr std::string_view kPermutations[] = {"q_perm", "k_perm", "v_perm"};
    Attributes attributes = {{"y_perm", HeadsAndLengthSwapped()}};
    std::vector<Value*> inputs;
    for (int part = 0; part < 3; ++part) {
      inputs.push_back(e_.Cast(operands_[part].tensor, DType::kFloat32));
      if (operands_[part].length_first)
        attributes.Set(kPermutations[part], HeadsAndLengthSwapped());
    }
    attributes.Set("scale", ScoreScale(e_, inputs[0]));
    inputs.push_back(AddedScores(mask, score_bias));
    if (HidesLaterKeys(mask)) {
      attributes.Set("causal", int64_t{1});
      inputs.resize(fused::kFirstPositions + 1);
      if (past_ != nullptr) inputs.back() = e_.Dims(past_, 2, 3);
    }
    Value* result = e_.Main(e_.Add(fused::kAttention, inputs, attributes));
    e_.SetOutput(0, e_.Cast(RemoveHeadAxis(e_, result), dtype));
  }

  Expansion& e_;
  int64_t heads_;
  Heads operands_[3];
  Value* past_ = nullptr;  // The past keys or values.
};

constexpr Composite kAttentionComposites[] = {
    {.name = "com.microsoft.Attention",
     .inputs = {2, 6},
     .outputs = {1, 2},
     .attributes = "do_rotary mask_filter_value num_heads past_present_share_buffer "
                   "qkv_hidden_sizes rotary_embedding_dim scale unidirectional",
     .expand = [](Expansion& e) { AttentionExpander(e).ExpandProjecting(); }},
    {.name = "com.microsoft.QAttention",
     .inputs = {5, 9},
     .outputs = {1, 2},
     .attributes =
         "do_rotary mask_filter_value num_heads past_present_share_buffer scale unidirectional",
     .expand = [](Expansion& e) { AttentionExpander(e).ExpandQuantized(); }},
    {.name = "com.microsoft.MultiHeadAttention",
     .inputs = {1, 10},
     .outputs = {1, 4},
     .attributes = "mask_filter_value num_heads scale unidirectional",
     .expand = [](Expansion& e) { AttentionExpander(e).ExpandMultiHead(); }},
};

}  // namespace

Value* AddHeadAxis(Expansion& e, Value* tensor, int64_t heads) {
  const int64_t width = tensor->shape.rank() == 3 ? tensor->shape[2] : kUnknownDim;
  return e.Add("Reshape", {tensor, e.Ints({0, 0, heads, width >= heads ? width / heads : -1})});
}

Value* RemoveHeadAxis(Expansion& e, Value* tensor) {
  return e.Add("Reshape", {tensor, e.Ints({0, 0, -1})});
}

int64_t HeadCount(const Expansion& e, std::string_view name) {
  constexpr int64_t kMostHeads = 1 << 20;  // So that sums of counts cannot overflow.
  const int64_t heads = e.attrs().Int(name);
  if (heads < 1 || heads > kMostHeads) {
    ThrowInvalid("{} is {}, and must be from 1 to {}", name, heads, kMostHeads);
  }
  return heads;
}

float ScoreScale(Expansion& e, Value*& query) {
  if (const float given = e.attrs().Float("scale", 0); given != 0) return given;
  const int64_t depth = DimOf(query->shape, -1);
  if (IsKnown(depth)) return 1 / std::sqrt(static_cast<float>(depth));
  query = e.Add("Div", {query, e.Add("Sqrt", {e.Cast(e.Dim(query, -1), query->dtype)})});
  return 1;
}

std::span<const Composite> AttentionComposites() { return kAttentionComposites; }

}  // namespace lamina::onnx
