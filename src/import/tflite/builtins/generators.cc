// Operators that make a tensor from sizes alone.

#include <algorithm>

#include "import/tflite/builtins/translation.h"

namespace lamina::tflite {
namespace {

void ShapeVector(Translation& t) {
  t.Set(t.Cast(t.Main(t.Add("Shape", {t.Stored(0)})), t.OutputType()));
}

void RankScalar(Translation& t) { t.Set(t.Like(t.OutputType(), t.RankOf(t.Stored(0)))); }

void BroadcastShapes(Translation& t) {
  const int64_t rank = std::max(t.SizeOf(t.Stored(0), 0), t.SizeOf(t.Stored(1), 0));
  const auto lengthened = [&](int input) {
    const int64_t missing = rank - t.SizeOf(t.Stored(input), 0);
    if (missing > Shape::kMaxRank) ThrowInvalid("a shape has {} axes", rank);
    return t.Join({t.Ints(Numbers(missing, 1)), t.Int64s(input)});
  };
  Value* first = lengthened(0);
  Value* sizes = t.Add("Where", {t.Add("Equal", {first, t.Int(1)}), lengthened(1), first});
  t.Set(t.Cast(sizes, t.OutputType()));
}

void Fill(Translation& t) { t.Set(t.Filled(t.Stored(1), t.Int64List(0))); }

void ZerosLike(Translation& t) {
  t.Set(t.Filled(t.Like(t.OutputType(), 0), t.ShapeOf(t.Stored(0))));
}

void CountInSteps(Translation& t) {
  const auto scalar = [&](int input) { return t.Reshape(t.Stored(input), Numbers()); };
  t.Set(t.Add("Range", {scalar(0), scalar(1), scalar(2)}));
}

// Without a seed, the layer's name gives one.
Attributes SeedOf(const Translation& t) {
  constexpr uint64_t kExactInFloat = 1 << 24;
  const auto first = static_cast<uint64_t>(t.options().Int("seed"));
  const auto second = static_cast<uint64_t>(t.options().Int("second_seed"));
  if (first == 0 && second == 0) return {};
  return {{"seed", static_cast<float>((first * 65599 + second) % kExactInFloat)}};
}

void DrawNumbers(Translation& t) {
  t.Set(t.Add(t.builtin().op, {t.Filled(t.Like(t.OutputType(), 0), t.Int64List(0))}, SeedOf(t)));
}

void DrawClasses(Translation& t) {
  Attributes attributes = SeedOf(t);
  attributes.Set("sample_size", t.Constant(1, "number of samples"));
  attributes.Set("dtype", static_cast<int64_t>(t.OutputType()));
  t.Set(t.Add("Multinomial", {t.Real(0)}, std::move(attributes)));
}

constexpr OptionLayout kRandomOptions = {
    114, {{{"seed", Option::kLong}, {"second_seed", Option::kLong}}}};

constexpr Builtin kGeneratorBuiltins[] = {
    {"SHAPE", ShapeVector},
    {"RANK", RankScalar},
    {"BROADCAST_ARGS", BroadcastShapes, {2, 2}},
    {"FILL", Fill, {2, 2}},
    {"ZEROS_LIKE", ZerosLike},
    {"RANGE", CountInSteps, {3, 3}},
    {"RANDOM_UNIFORM", DrawNumbers, {1, 1}, &kRandomOptions, "RandomUniformLike"},
    {"RANDOM_STANDARD_NORMAL", DrawNumbers, {1, 1}, &kRandomOptions, "RandomNormalLike"},
    {"MULTINOMIAL", DrawClasses, {2, 2}, &kRandomOptions},
};

}  // namespace

std::span<const Builtin> GeneratorBuiltins() { return kGeneratorBuiltins; }

}  // namespace lamina::tflite
