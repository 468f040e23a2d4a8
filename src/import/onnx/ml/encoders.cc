// The operators that look labels and categories up.

#include <numeric>

#include "graph/containers.h"
#include "import/onnx/ml/ml_composites.h"

namespace lamina::onnx {
namespace {

Tensor Positions(int64_t count) {
  Tensor positions = Tensor::Uninitialized(DType::kInt64, {count});
  std::iota(positions.values<int64_t>().begin(), positions.values<int64_t>().end(), 0);
  return positions;
}

DType WideKeyType(DType dtype) {
  if (dtype == DType::kString) return dtype;
  return IsFloat(dtype) ? DType::kFloat64 : DType::kInt64;
}

// With an undefined fallback, an unknown key is an error.
Value* Translated(Expansion& steps, Value* input, const Tensor& keys, const Tensor& values,
                  const Tensor& fallback) {
  if (LengthOf(keys) != LengthOf(values)) {
    ThrowInvalid("it has {} keys, but {} values", LengthOf(keys), LengthOf(values));
  }
  if ((input->dtype == DType::kString) != (keys.dtype() == DType::kString)) {
    ThrowInvalid("its input is {}, but its keys are {}", DTypeName(input->dtype),
                 DTypeName(keys.dtype()));
  }
  const Tensor wide_keys = CastTensor(keys, WideKeyType(keys.dtype()));
  const Tensor order = SortedKeyPositions(wide_keys);
  return steps.Main(steps.Add(
      "lamina.Translate",
      {steps.Cast(input, wide_keys.dtype()), steps.Constant("keys", Picked(wide_keys, order)),
       steps.Constant("values", Picked(values, order)),
       fallback.defined() ? steps.Constant("default", fallback) : nullptr}));
}

Tensor EncoderDefault(const Attributes& attrs, DType dtype) {
  if (attrs.Has("default_tensor")) return attrs.TensorValue("default_tensor");
  if (dtype == DType::kString) {
    const std::string text(attrs.String("default_string", "_Unused"));
    return Tensor::FromStrings({}, {&text, 1});
  }
  return CastTensor(IsFloat(dtype) ? ScalarTensor(attrs.Float("default_float", -0.0F))
                                   : ScalarTensor(attrs.Int("default_int64", -1)),
                    dtype);
}

void Encode(Expansion& steps, const Tensor& keys, const Tensor& values) {
  steps.SetOutput(0, Translated(steps, steps.input(0), keys, values,
                                EncoderDefault(steps.attrs(), values.dtype())));
}

void EncodeEitherWay(Expansion& steps, const Tensor& strings, const Tensor& integers) {
  const bool from_strings = steps.input(0)->dtype == DType::kString;
  Encode(steps, from_strings ? strings : integers, from_strings ? integers : strings);
}

void ExpandCategoryMapper(Expansion& steps) {
  EncodeEitherWay(steps, RequiredList(steps.attrs(), {"cats_strings"}),
                  RequiredList(steps.attrs(), {"cats_int64s"}));
}

void ExpandLabelEncoder(Expansion& steps) {
  const Attributes& attrs = steps.attrs();
  if (const Tensor classes = ListAttribute(attrs, {"classes_strings"}); classes.defined()) {
    return EncodeEitherWay(steps, classes, Positions(LengthOf(classes)));
  }
  Encode(
      steps, RequiredList(attrs, {"keys_tensor", "keys_strings", "keys_int64s", "keys_floats"}),
      RequiredList(attrs, {"values_tensor", "values_strings", "values_int64s", "values_floats"}));
}

void ExpandOneHotEncoder(Expansion& steps) {
  const Tensor categories = RequiredList(steps.attrs(), {"cats_strings", "cats_int64s"});
  const int64_t count = LengthOf(categories);
  // OneHot leaves a position past the end all zeros.
  const Tensor unknown = steps.attrs().Flag("zeros", true) ? ScalarTensor(count) : Tensor();
  Value* positions = Translated(steps, steps.input(0), categories, Positions(count), unknown);
  constexpr std::array kOffAndOn = {0.0F, 1.0F};
  steps.SetOutput(0,
                  steps.Add("OneHot", {positions, steps.Constant("depth", ScalarTensor(count)),
                                       steps.Constant("marks", VectorTensor<float>(kOffAndOn))}));
}

// Keys outside the vocabulary land in a spare last column.
void ExpandDictVectorizer(Expansion& steps) {
  const Node* map = steps.input(0)->producer();
  if (steps.input(0)->container.kind != Container::kMap || map == nullptr ||
      map->op != kAssembleOp) {
    ThrowUnsupported("its input must be a map that the model is given");
  }
  const Tensor words = RequiredList(steps.attrs(), {"string_vocabulary", "int64_vocabulary"});
  const int64_t count = LengthOf(words);
  Value* columns = Translated(steps, map->input(1), words, Positions(count), ScalarTensor(count));
  Value* zeros = steps.Constant("zeros", Tensor::Zeros(map->input(0)->dtype, {count + 1}));
  Value* padded = steps.Add("ScatterElements", {zeros, columns, map->input(0)});
  Value* row = steps.Add("Slice", {padded, steps.Ints({0}), steps.Ints({count})});
  steps.SetOutput(0, steps.Add("Unsqueeze", {row, steps.Ints({0})}));
}

constexpr Composite kEncoderComposites[] = {
    {.name = "ai.onnx.ml.CategoryMapper",
     .attributes = "cats_int64s cats_strings default_int64 default_string",
     .expand = ExpandCategoryMapper},
    {.name = "ai.onnx.ml.DictVectorizer",
     .attributes = "int64_vocabulary string_vocabulary",
     .expand = ExpandDictVectorizer},
    {.name = "ai.onnx.ml.LabelEncoder",
     .attributes = "classes_strings default_float default_int64 default_string default_tensor "
                   "keys_floats keys_int64s keys_strings keys_tensor values_floats values_int64s "
                   "values_strings values_tensor",
     .expand = ExpandLabelEncoder},
    {.name = "ai.onnx.ml.OneHotEncoder",
     .attributes = "cats_int64s cats_strings zeros",
     .expand = ExpandOneHotEncoder},
};

}  // namespace

std::span<const Composite> MlEncoderComposites() { return kEncoderComposites; }

}  // namespace lamina::onnx
