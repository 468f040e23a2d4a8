#pragma once

#include <array>
#include <span>
#include <string_view>

#include "graph/composite.h"

namespace lamina::tflite {

class Translation;

struct Option {
  enum Kind : uint8_t { kInt, kByte, kLong, kFloat, kInts, kLongs, kFloats, kText };

  std::string_view name;  // Of the attribute that it becomes. Empty for a slot that is not read.
  Kind kind = kInt;       // A bool or an enum is a byte.
  int fallback = 0;
};

// Where an operator keeps its options.
struct OptionLayout {
  enum Source : uint8_t { kTable, kSecondTable, kFlexMap, kRawInts };

  int tag = 0;                     // Of the table, in its union.
  std::array<Option, 11> options;  // By slot. In a FlexBuffer map, names are the keys.
  Source source = kTable;
};

// The fused activation, which Translation::Encode applies.
inline constexpr Option kActivation = {"activation", Option::kByte};
inline constexpr Arity kOneOrMore = {1, Arity::kAny};
// As Builtin::op: it knows the layout of complex numbers, which all others refuse.
inline constexpr std::string_view kTakesComplex = "complex";

// An operator of TFLite, and how Lamina's operators express it.
struct Builtin {
  struct States {
    int first = 0;
    int count = 0;
    int step = 1;
  };

  std::string_view name;
  void (*translate)(Translation& t) = nullptr;
  Arity inputs = {1, 1};
  const OptionLayout* options = nullptr;
  std::string_view op = {};  // For a `translate` that serves several.
  Arity outputs = {1, 1};
  int weights_input = -1;  // One that is read only through Translation::Weights.
  // Inputs that it updates in place. Their new values follow its outputs.
  States states = {};
  // It only rearranges its first input, so it can do so for each part of complex numbers.
  bool only_moves = false;

  bool is_custom() const { return options != nullptr && options->source >= OptionLayout::kFlexMap; }
};

constexpr Builtin Moving(Builtin builtin) {
  builtin.only_moves = true;
  return builtin;
}

const Builtin* FindBuiltin(std::string_view name);  // Null if there is none.

// Expands a node whose attributes are a builtin's options, its operands' encodings, and this one,
// which has the builtin's name.
inline constexpr std::string_view kBuiltinAttribute = "builtin";
const Composite& BuiltinComposite();

// A file each.
std::span<const Builtin> ConvolutionBuiltins();
std::span<const Builtin> DetectionBuiltins();
std::span<const Builtin> ElementwiseBuiltins();
std::span<const Builtin> GeneratorBuiltins();
std::span<const Builtin> ImageBuiltins();
std::span<const Builtin> IndexingBuiltins();
std::span<const Builtin> ProductBuiltins();
std::span<const Builtin> RecurrentBuiltins();
std::span<const Builtin> ReductionBuiltins();
std::span<const Builtin> ShapingBuiltins();
std::span<const Builtin> SignalBuiltins();
std::span<const Builtin> SlicingBuiltins();

}  // namespace lamina::tflite
