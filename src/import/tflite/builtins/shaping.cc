// Operators that reshape, join, split, repeat or pad. They move quantised codes as they are.

#include <algorithm>

#include "import/tflite/builtins/translation.h"

namespace lamina::tflite {
namespace {

// An old file gives the shape as an option, in which [0] means a scalar.
void ReshapeTo(Translation& t) {
  if (t.Has(1) && t.Stored(1)->shape.rank() == 1) return t.Set(t.Reshape(t.Stored(0), t.Int64s(1)));
  const std::span<const int64_t> given = t.options().Ints("new_shape");
  Numbers shape(given.begin(), given.end());
  if (shape == Numbers{0}) shape.clear();
  t.Set(t.Reshape(t.Stored(0), shape));
}

void SqueezeAxes(Translation& t) {
  Value* x = t.Stored(0);
  const std::span<const int64_t> given = t.options().Ints("axes");
  Numbers axes;
  for (int axis = 0; axis < t.RankOf(x); ++axis) {
    const auto names_it = [&](int64_t other) { return NormalizeAxis(other, t.RankOf(x)) == axis; };
    // An open dimension stays, whatever size it turns out to have.
    if (given.empty() ? x->shape[axis] == 1 : std::any_of(given.begin(), given.end(), names_it)) {
      axes.push_back(axis);
    }
  }
  t.Set(t.Squeeze(x, axes));
}

void ExpandDims(Translation& t) { t.Set(t.Add("Unsqueeze", {t.Stored(0), t.Int64List(1)})); }

void Permute(Translation& t) {
  Numbers order = t.Constants(1, "permutation");
  t.RequireRank(t.Stored(0), static_cast<int>(order.size()));
  for (int64_t& axis : order) axis = NormalizeAxis(axis, t.RankOf(t.Stored(0)));
  if (order.empty()) return t.Set(t.Stored(0));
  t.Set(t.Add("Transpose", {t.Stored(0)}, {{"perm", order}}));
}

Value* InOutputEncoding(Translation& t, int input) {
  const Encoding& encoding = t.OutputEncoding();
  if (t.EncodingOf(input) == encoding || !encoding.is_quantized() ||
      !t.EncodingOf(input).is_quantized()) {
    return t.Stored(input);
  }
  return t.Quantize(t.Real(input), encoding, t.OutputType());
}

void Concatenate(Translation& t) {
  std::vector<Value*> parts;
  parts.reserve(t.input_count());
  for (int input = 0; input < t.input_count(); ++input) {
    Value* part = InOutputEncoding(t, input);
    const bool adds_axis = t.builtin().name == "PACK" || t.RankOf(part) == 0;
    parts.push_back(adds_axis ? t.Unsqueeze(part, {t.options().Int("axis")}) : part);
  }
  Value* y = t.Main(t.Join(parts, t.options().Int("axis")));
  if (t.options().Int(kActivation.name, 0) != 0) y = t.Encode(t.Decode(y, t.OutputEncoding()));
  t.Set(y);
}

std::vector<Value*> EqualParts(Translation& t, Value* x, int64_t axis) {
  const int64_t size = x->shape[NormalizeAxis(axis, t.RankOf(x))];
  if (IsKnown(size) && size % t.output_count() != 0) {
    ThrowInvalid("an axis of {} does not have {} equal parts", size, t.output_count());
  }
  if (t.output_count() == 1) return {x};
  return t.AddWithOutputs(t.output_count(), "Split", {x},
                          {{"axis", axis}, {"num_outputs", int64_t{t.output_count()}}});
}

void SetParts(Translation& t, const std::vector<Value*>& parts) {
  for (int output = 0; output < t.output_count(); ++output) t.Set(parts[output], output);
}

void SplitEqually(Translation& t) {
  SetParts(t, EqualParts(t, t.Stored(1), t.Constant(0, "axis")));
}

// One of the sizes may be -1, for the rest.
void SplitBySizes(Translation& t) {
  Value* x = t.Stored(0);
  const int axis = NormalizeAxis(t.Constant(2, "axis"), t.RankOf(x));
  Value* given = t.Int64List(1);
  Value* taken = t.Reduce("ReduceSum", t.Add("Max", {given, t.Int(0)}), {0}, false);
  Value* sizes = t.Add(
      "Where", {t.Add("Less", {given, t.Int(0)}), t.Add("Sub", {t.Dim(x, axis), taken}), given});
  SetParts(t, t.AddWithOutputs(t.output_count(), "Split", {x, sizes}, {{"axis", int64_t{axis}}}));
}

void Unpack(Translation& t) {
  const int64_t axis = t.options().Int("axis");
  std::vector<Value*> parts = EqualParts(t, t.Stored(0), axis);
  t.Main(parts[0]);
  for (Value*& part : parts) part = t.Squeeze(part, {axis});
  SetParts(t, parts);
}

void Repeat(Translation& t) { t.Set(t.Add(t.builtin().op, {t.Stored(0), t.Int64List(1)})); }

// TFLite lists both pads of an axis together, and ONNX all the first ones.
Value* PadList(Translation& t) { return t.Reshape(t.Transpose(t.Int64s(1), {1, 0}), {-1}); }

void PadWithValue(Translation& t) {
  Value* x = t.Stored(0);
  Value* fill = nullptr;
  if (t.Has(2)) {
    fill = t.Reshape(t.Stored(2), Numbers());
  } else if (t.OutputEncoding().is_quantized()) {
    fill = t.Like(x->dtype, static_cast<double>(t.OutputEncoding().zero_points[0]));
  }
  t.Set(t.Add("Pad", {x, PadList(t), fill}));
}

// ONNX has no mode that repeats the edge, so that one gathers.
void PadWithMirror(Translation& t) {
  Value* y = t.Stored(0);
  Value* pads = PadList(t);
  if (!t.options().Flag("repeats_edge")) {
    return t.Set(t.Add("Pad", {y, pads}, {{"mode", std::string("reflect")}}));
  }
  const int rank = t.RankOf(y);
  for (int axis = 0; axis < rank; ++axis) {
    Value* before = t.Pick(pads, axis);
    Value* after = t.Pick(pads, rank + axis);
    if (NumbersIn(before) == Numbers{0} && NumbersIn(after) == Numbers{0}) continue;
    Value* size = t.Dim(y, axis);
    Value* places = t.Add("Range", {t.Add("Neg", {before}), t.Add("Add", {size, after}), t.Int(1)});
    Value* mirrored = t.Add("Sub", {t.Int(-1), places});
    Value* from_end = t.Add("Add", {t.Add("Add", {size, size}), mirrored});
    y = t.Add("Gather", {y, t.Add("Min", {t.Add("Max", {places, mirrored}), from_end})},
              {{"axis", int64_t{axis}}});
  }
  t.Set(y);
}

// Puts `gaps[axis]` copies of `fill` between neighbours.
Value* SpacedOut(Translation& t, Value* x, std::span<const int64_t> gaps, Value* fill) {
  t.RequireRank(x, static_cast<int>(gaps.size()));
  for (int axis = 0; axis < std::ssize(gaps); ++axis) {
    if (gaps[axis] < 0) ThrowInvalid("it has a gap of {}", gaps[axis]);
    if (gaps[axis] == 0) continue;
    Numbers growth(gaps.size(), 1);
    growth[axis] = CheckedAdd(gaps[axis], 1);
    Value* spaced = t.Main(t.Add(
        "Pad", {t.Unsqueeze(x, {axis + 1}), t.Ints({0, gaps[axis]}), fill, t.Ints({axis + 1})}));
    x = t.Slice(t.Reshape(spaced, t.Add("Mul", {t.ShapeOf(x), t.Ints(growth)})), axis, 0,
                -gaps[axis]);
  }
  return x;
}

void Dilate(Translation& t) {
  Numbers gaps = t.Constants(1, "dilations");
  for (int64_t& gap : gaps) gap = CheckedAdd(gap, -1);
  t.Set(SpacedOut(t, t.Stored(0), gaps, t.Reshape(t.Stored(2), Numbers())));
}

// Negative pads crop what the others added too, so they come last.
void PadWithGaps(Translation& t) {
  Value* fill = t.Reshape(t.Stored(1), Numbers());
  const auto list = [&](std::string_view name) {
    const std::span<const int64_t> values = t.options().Ints(name);
    return t.Ints({values.begin(), values.end()});
  };
  Value* pads = t.Join({list("before"), list("after")});
  Value* y = SpacedOut(t, t.Stored(0), t.options().Ints("between"), fill);
  y = t.Add("Pad", {y, t.Add("Max", {pads, t.Int(0)}), fill});
  t.Set(t.Add("Pad", {y, t.Add("Min", {pads, t.Int(0)})}));
}

constexpr OptionLayout kReshapeOptions = {17, {{{"new_shape", Option::kInts}}}};
constexpr OptionLayout kSqueezeOptions = {30, {{{"axes", Option::kInts}}}};
constexpr OptionLayout kConcatenationOptions = {10, {{{"axis"}, kActivation}}};
constexpr OptionLayout kPackOptions = {59, {{{}, {"axis"}}}};
constexpr OptionLayout kUnpackOptions = {64, {{{}, {"axis"}}}};
constexpr OptionLayout kMirrorPadOptions = {77, {{{"repeats_edge", Option::kByte}}}};
constexpr OptionLayout kGapOptions = {
    10,
    {{{"before", Option::kLongs}, {"after", Option::kLongs}, {"between", Option::kLongs}}},
    OptionLayout::kSecondTable};

constexpr Builtin kShapingBuiltins[] = {
    Moving({"RESHAPE", ReshapeTo, {1, 2}, &kReshapeOptions}),
    Moving({"SQUEEZE", SqueezeAxes, {1, 1}, &kSqueezeOptions}),
    Moving({"EXPAND_DIMS", ExpandDims, {2, 2}}),
    Moving({"TRANSPOSE", Permute, {2, 2}}),
    {"CONCATENATION", Concatenate, kOneOrMore, &kConcatenationOptions},
    {"PACK", Concatenate, kOneOrMore, &kPackOptions},
    {"SPLIT", SplitEqually, {2, 2}, nullptr, "", kOneOrMore},
    {"SPLIT_V", SplitBySizes, {3, 3}, nullptr, "", kOneOrMore},
    {"UNPACK", Unpack, {1, 1}, &kUnpackOptions, "", kOneOrMore},
    {"TILE", Repeat, {2, 2}, nullptr, "Tile"},
    Moving({"BROADCAST_TO", Repeat, {2, 2}, nullptr, "Expand"}),
    {"PAD", PadWithValue, {2, 3}},
    {"PADV2", PadWithValue, {2, 3}},
    {"MIRROR_PAD", PadWithMirror, {2, 2}, &kMirrorPadOptions},
    {"DILATE", Dilate, {3, 3}},
    {"STABLEHLO_PAD", PadWithGaps, {2, 2}, &kGapOptions},
};

}  // namespace

std::span<const Builtin> ShapingBuiltins() { return kShapingBuiltins; }

}  // namespace lamina::tflite
