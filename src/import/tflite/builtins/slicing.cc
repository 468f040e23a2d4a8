// Operators that read, write or reverse a box within a tensor.

#include <algorithm>

#include "import/tflite/builtins/translation.h"

namespace lamina::tflite {
namespace {

// The ranges of some axes. Their ends are vectors of one element, which need not be constant.
class Box {
 public:
  explicit Box(Translation& t) : t_(t) {}

  void Limit(int64_t axis, Value* begin, Value* end, int64_t step) {
    axes_.push_back(axis);
    begins_.push_back(begin);
    ends_.push_back(end);
    steps_.push_back(step);
  }

  Value* CutFrom(Value* x) const {
    if (axes_.empty()) return x;
    return t_.Main(
        t_.Add("Slice", {x, t_.Join(begins_), t_.Join(ends_), t_.Ints(axes_), t_.Ints(steps_)}));
  }

 private:
  Translation& t_;
  Numbers axes_;
  std::vector<Value*> begins_;
  std::vector<Value*> ends_;
  Numbers steps_;
};

constexpr int64_t kToTheStart = -Translation::kToTheEnd;

Value* Entry(Translation& t, Value* list, int64_t index) {
  return t.Slice(list, 0, index, index + 1);
}

// An index that is known only at run time is gathered, which keeps the result's shape fixed.
void StridedSlice(Translation& t) {
  Value* x = t.Stored(0);
  Value* begins = t.Int64List(1);
  Value* ends = t.Int64List(2);
  if (t.options().Flag("offset")) ends = t.Add("Add", {begins, ends});
  const Numbers steps = t.Constants(3, "strides");
  const int count = static_cast<int>(steps.size());
  if (steps.size() > Shape::kMaxRank) ThrowInvalid("it has {} strides", steps.size());
  const auto has = [&](std::string_view mask, int entry) {
    return (t.options().Int(mask) >> entry & 1) != 0;
  };
  Box box(t);
  Numbers dropped_axes;
  Numbers new_axes;
  int64_t axis = 0;
  for (int entry = 0; entry < count; ++entry) {
    if (has("ellipsis_mask", entry)) {
      axis = t.RankOf(x);
      for (int later = entry + 1; later < count; ++later)
        axis -= has("new_axis_mask", later) ? 0 : 1;
      if (axis < 0) ThrowInvalid("it has more entries than axes");
      continue;
    }
    if (has("new_axis_mask", entry)) {
      new_axes.push_back(axis - std::ssize(dropped_axes) + std::ssize(new_axes));
      continue;
    }
    const bool forwards = steps[entry] > 0;
    Value* begin = has("begin_mask", entry) ? t.Ints({forwards ? 0 : -1}) : Entry(t, begins, entry);
    if (has("shrink_mask", entry)) {
      dropped_axes.push_back(axis);
      if (const std::optional<Numbers> index = NumbersIn(begin); index && !index->empty()) {
        const int64_t end = index->front() == -1 ? t.kToTheEnd : CheckedAdd(index->front(), 1);
        box.Limit(axis, begin, t.Ints({end}), 1);
      } else {
        x = t.Main(t.Add("Gather", {x, begin}, {{"axis", axis}}));
      }
    } else if (!has("end_mask", entry)) {
      box.Limit(axis, begin, Entry(t, ends, entry), steps[entry]);
    } else if (!has("begin_mask", entry) || steps[entry] != 1) {
      box.Limit(axis, begin, t.Ints({forwards ? t.kToTheEnd : kToTheStart}), steps[entry]);
    }
    ++axis;
  }
  t.Set(t.Unsqueeze(t.Squeeze(box.CutFrom(x), dropped_axes), new_axes));
}

// A size of -1 reaches to the end.
void SliceBySizes(Translation& t) {
  Value* x = t.Stored(0);
  Value* begins = t.Int64List(1);
  Value* sizes = t.Int64List(2);
  Box box(t);
  for (int axis = 0; axis < t.RankOf(x); ++axis) {
    Value* begin = Entry(t, begins, axis);
    Value* size = Entry(t, sizes, axis);
    const std::optional<Numbers> known = NumbersIn(size);
    if (known && known->size() != 1) ThrowInvalid("it has too few sizes");
    const bool is_fixed = known && known->front() >= 0;
    if (is_fixed && known->front() == x->shape[axis]) continue;
    if (is_fixed && !begin->is_constant()) {
      Value* places = t.Add("Add", {t.CountUpTo(t.Int(known->front())), begin});
      x = t.Main(t.Add("Gather", {x, places}, {{"axis", int64_t{axis}}}));
    } else if (!known || is_fixed || NumbersIn(begin) != Numbers{0}) {
      Value* end = t.Add("Where", {t.Add("Less", {size, t.Int(0)}), t.Ints({t.kToTheEnd}),
                                   t.Add("Add", {begin, size})});
      box.Limit(axis, begin, end, 1);
    }
  }
  t.Set(box.CutFrom(x));
}

// Writes `update` into `x` along the first axis, from `axis` on, in which it is shorter.
Value* Overwritten(Translation& t, Value* x, Value* update, Value* starts, int axis) {
  while (axis < t.RankOf(x) && ProvablyEqual(x->shape[axis], update->shape[axis])) ++axis;
  if (axis == t.RankOf(x)) return update;
  Value* length = t.Dim(update, axis);
  Value* last_start = t.Add("Sub", {t.Dim(x, axis), length});
  Value* start = t.Add("Clip", {Entry(t, starts, axis), t.Int(0), last_start});
  Value* band =
      t.Add("Gather", {x, t.Add("Add", {t.CountUpTo(length), start})}, {{"axis", int64_t{axis}}});
  band = Overwritten(t, band, update, starts, axis + 1);
  // TensorScatter takes a start for each entry of a first axis.
  Value* written = t.Add("TensorScatter", {t.Unsqueeze(x, {0}), t.Unsqueeze(band, {0}), start},
                         {{"axis", int64_t{axis + 1}}});
  return t.Squeeze(t.Main(written), {0});
}

void UpdateSlice(Translation& t) {
  t.RequireRank(t.Stored(1), t.RankOf(t.Stored(0)));
  t.Set(Overwritten(t, t.Stored(0), t.Stored(1), t.Int64List(2), 0));
}

void Reverse(Translation& t) {
  Box box(t);
  const Numbers axes = t.Constants(1, "axes");
  if (axes.size() > Shape::kMaxRank) ThrowInvalid("it has {} axes", axes.size());
  for (const int64_t axis : axes) box.Limit(axis, t.Ints({-1}), t.Ints({kToTheStart}), -1);
  t.Set(box.CutFrom(t.Stored(0)));
}

// ONNX needs the batch and the steps to be the first two axes.
void ReverseSequences(Translation& t) {
  const int rank = t.RankOf(t.Stored(0));
  Numbers order = {NormalizeAxis(t.options().Int("step_axis"), rank),
                   NormalizeAxis(t.options().Int("batch_axis"), rank)};
  if (order[0] == order[1]) ThrowInvalid("its batch and its steps are the same axis");
  Numbers restored;
  for (int axis = 0; axis < rank; ++axis) {
    if (axis != order[0] && axis != order[1]) order.push_back(axis);
    restored.push_back(std::find(order.begin(), order.end(), axis) - order.begin());
  }
  Value* y = t.Add("ReverseSequence", {t.Transpose(t.Stored(0), order), t.Int64List(1)});
  t.Set(t.Transpose(t.Main(y), restored));
}

constexpr OptionLayout kStridedSliceOptions = {32,
                                               {{{"begin_mask"},
                                                 {"end_mask"},
                                                 {"ellipsis_mask"},
                                                 {"new_axis_mask"},
                                                 {"shrink_mask"},
                                                 {"offset", Option::kByte}}}};
constexpr OptionLayout kReverseSequenceOptions = {87, {{{"step_axis"}, {"batch_axis"}}}};

constexpr Builtin kSlicingBuiltins[] = {
    Moving({"STRIDED_SLICE", StridedSlice, {4, 4}, &kStridedSliceOptions}),
    Moving({"SLICE", SliceBySizes, {3, 3}}),
    {"DYNAMIC_UPDATE_SLICE", UpdateSlice, {3, 3}},
    Moving({"REVERSE_V2", Reverse, {2, 2}}),
    {"REVERSE_SEQUENCE", ReverseSequences, {2, 2}, &kReverseSequenceOptions},
};

}  // namespace

std::span<const Builtin> SlicingBuiltins() { return kSlicingBuiltins; }

}  // namespace lamina::tflite
