// Operators that combine the elements along axes.

#include <algorithm>

#include "import/tflite/builtins/translation.h"

namespace lamina::tflite {
namespace {

// Sorted, and each once, since TFLite allows repeats.
Numbers ReducedAxes(const Translation& t) {
  Numbers axes = t.Constants(1, "axes");
  const int rank = t.RankOf(t.Stored(0));
  if (rank == 0) return {};
  for (int64_t& axis : axes) axis = NormalizeAxis(axis, rank);
  std::sort(axes.begin(), axes.end());
  axes.erase(std::unique(axes.begin(), axes.end()), axes.end());
  return axes;
}

void ReduceAxes(Translation& t) {
  const std::string_view op = t.builtin().op;
  const bool keeps_dims = t.options().Flag("keep_dims");
  if (t.Stored(1)->is_constant()) {
    return t.SetReal(t.Reduce(op, t.Real(0), ReducedAxes(t), keeps_dims));
  }
  t.SetReal(
      t.Add(op, {t.Real(0), t.Int64List(1)},
            {{"keepdims", int64_t{keeps_dims ? 1 : 0}}, {"noop_with_empty_axes", int64_t{1}}}));
}

void Mean(Translation& t) {
  const bool pools_image = t.Stored(1)->is_constant() && t.Stored(0)->shape.rank() == 4 &&
                           ReducedAxes(t) == Numbers{1, 2};
  const bool is_real = IsFloat(t.Stored(0)->dtype) || t.EncodingOf(0).is_quantized();
  if (!pools_image || !is_real) return ReduceAxes(t);
  Value* y = t.ChannelsLast(t.Encode(t.Main(t.Add("GlobalAveragePool", {t.Image(0)}))));
  t.Set(t.options().Flag("keep_dims") ? y : t.Squeeze(y, {1, 2}));
}

void ArgExtreme(Translation& t) {
  Value* x = t.Stored(0);
  if (x->dtype == DType::kBool) x = t.Cast(x, DType::kUint8);
  Value* index =
      t.Add(t.builtin().op, {x}, {{"axis", t.Constant(1, "axis")}, {"keepdims", int64_t{0}}});
  t.Set(t.Cast(t.Main(index), t.OutputType()));
}

void Softmax(Translation& t) {
  Value* x = t.Real(0);
  const float beta = t.options().Float("beta", 1);
  if (beta != 1) x = t.Add("Mul", {x, t.Like(x->dtype, beta)});
  t.SetReal(t.Add(t.builtin().op, {x}));
}

void L2Normalize(Translation& t) {
  constexpr double kLeastNorm = 1e-6;
  Value* x = t.Real(0);
  Value* norm = t.Main(t.Reduce("ReduceL2", x, {-1}, true));
  t.SetReal(t.Add("Div", {x, t.Add("Max", {norm, t.Like(x->dtype, kLeastNorm)})}));
}

void RunningSum(Translation& t) {
  t.SetReal(t.Add("CumSum", {t.Real(0), t.Reshape(t.Int64s(1), Numbers())},
                  t.expansion().AttributesAmong({"exclusive", "reverse"})));
}

void TopK(Translation& t) {
  const std::vector<Value*> top = t.AddWithOutputs(2, "TopK", {t.Stored(0), t.Int64List(1)});
  t.Set(top[0]);
  t.Set(t.Cast(top[1], t.OutputType(1)), 1);
}

void Unique(Translation& t) {
  const std::vector<Value*> found =
      t.AddWithOutputs(3, "Unique", {t.Stored(0)}, {{"sorted", int64_t{0}}});
  t.Set(found[0]);
  t.Set(t.Cast(found[2], t.OutputType(1)), 1);
}

// One axis at a time, each window's elements are gathered along a new axis, and combined.
void ReduceWindows(Translation& t) {
  constexpr std::string_view kFunctions[][2] = {{"ReduceSum", "Add"}, {"ReduceProd", "Mul"},
                                                {"ReduceMin", "Min"}, {"ReduceMax", "Max"},
                                                {"ReduceMin", "And"}, {"ReduceMax", "Or"}};
  const int64_t function = t.options().Int("function") - 1;
  if (function < 0 || function >= std::ssize(kFunctions)) {
    ThrowUnsupported("its function is not supported");
  }
  Value* y = t.Stored(0);
  const Numbers sizes = t.Constants(2, "window");
  const Numbers strides = t.Constants(3, "strides");
  const Numbers dilations = t.Constants(4, "dilations");
  for (int axis = 0; axis < t.RankOf(y); ++axis) {
    const auto entry = [axis](const Numbers& list) {
      if (axis >= std::ssize(list) || list[axis] < 1) ThrowInvalid("its window is not valid");
      return list[axis];
    };
    if (entry(sizes) == 1 && entry(strides) == 1) continue;
    const int64_t reach = CheckedMul(entry(sizes) - 1, entry(dilations));
    Value* end = t.Add("Sub", {t.Dim(y, axis), t.Int(reach)});
    Value* firsts = t.Add("Range", {t.Int(0), end, t.Int(entry(strides))});
    Value* offsets = t.Add("Mul", {t.CountUpTo(t.Int(entry(sizes))), t.Int(entry(dilations))});
    Value* windows = t.Add("Gather", {y, t.Add("Add", {t.Unsqueeze(firsts, {1}), offsets})},
                           {{"axis", int64_t{axis}}});
    y = t.Main(t.Reduce(kFunctions[function][0], windows, {axis + 1}, false));
  }
  t.Set(t.Add(kFunctions[function][1], {y, t.Reshape(t.Stored(1), Numbers())}));
}

constexpr OptionLayout kReducerOptions = {27, {{{"keep_dims", Option::kByte}}}};
constexpr OptionLayout kSoftmaxOptions = {9, {{{"beta", Option::kFloat}}}};
constexpr OptionLayout kL2NormOptions = {12, {{kActivation}}};
constexpr OptionLayout kCumsumOptions = {
    102, {{{"exclusive", Option::kByte}, {"reverse", Option::kByte}}}};
constexpr OptionLayout kReduceWindowOptions = {20, {{{"function"}}}, OptionLayout::kSecondTable};

constexpr Builtin kReductionBuiltins[] = {
    {"MEAN", Mean, {2, 2}, &kReducerOptions, "ReduceMean"},
    {"SUM", ReduceAxes, {2, 2}, &kReducerOptions, "ReduceSum"},
    {"REDUCE_PROD", ReduceAxes, {2, 2}, &kReducerOptions, "ReduceProd"},
    {"REDUCE_MAX", ReduceAxes, {2, 2}, &kReducerOptions, "ReduceMax"},
    {"REDUCE_MIN", ReduceAxes, {2, 2}, &kReducerOptions, "ReduceMin"},
    {"REDUCE_ANY", ReduceAxes, {2, 2}, &kReducerOptions, "ReduceMax"},
    {"REDUCE_ALL", ReduceAxes, {2, 2}, &kReducerOptions, "ReduceMin"},
    {"ARG_MAX", ArgExtreme, {2, 2}, nullptr, "ArgMax"},
    {"ARG_MIN", ArgExtreme, {2, 2}, nullptr, "ArgMin"},
    {"SOFTMAX", Softmax, {1, 1}, &kSoftmaxOptions, "Softmax"},
    {"LOG_SOFTMAX", Softmax, {1, 1}, nullptr, "LogSoftmax"},
    {"L2_NORMALIZATION", L2Normalize, {1, 1}, &kL2NormOptions},
    {"CUMSUM", RunningSum, {2, 2}, &kCumsumOptions},
    {"TOPK_V2", TopK, {2, 2}, nullptr, "", {2, 2}},
    {"UNIQUE", Unique, {1, 1}, nullptr, "", {2, 2}},
    {"REDUCE_WINDOW", ReduceWindows, {5, 5}, &kReduceWindowOptions},
};

}  // namespace

std::span<const Builtin> ReductionBuiltins() { return kReductionBuiltins; }

}  // namespace lamina::tflite
