#include <algorithm>
#include <cmath>
#include <cstring>

#include "ops/families/families.h"
#include "ops/forms/key_order.h"
#include "ops/numbers.h"
#include "ops/operands.h"

// The operators of ai.onnx.ml that prepare features, which lie along the last axis.
namespace lamina {
namespace {

int64_t FeatureCount(const Shape& shape) {
  if (!shape.has_rank()) return kUnknownDim;
  return shape.rank() == 0 ? 1 : shape.back();
}

void RequireOnePerFeature(const Operation& op, std::string_view name, size_t count) {
  const int64_t features = FeatureCount(op.input(0).shape);
  if (count == 1 || (count > 0 && MayBeEqual(features, static_cast<int64_t>(count)))) return;
  ThrowInvalid("'{}' has {} values, and needs one, or one for each feature of the {} input", name,
               count, op.input(0).shape.ToString());
}

// Sets each output to `compute(input, feature)`.
template <typename Wide, typename Compute>
void TransformFeatures(const Operation& op, const Compute& compute) {
  const int64_t features = FeatureCount(op.input(0).shape);
  int64_t feature = 0;
  TransformNumbers<Wide>(op.input(0), op.output(0), [&](std::span<Wide> values) {
    for (Wide& value : values) {
      value = compute(value, feature);
      if (++feature == features) feature = 0;
    }
  });
}

template <typename T>
T ValueForFeature(std::span<const T> values, int64_t feature, T fallback = 0) {
  if (values.empty()) return fallback;
  return values[values.size() == 1 ? 0 : feature];
}

void InferFloatFeatures(const Operation& op) {
  RequireType(op, 0, kNumberTypes);
  SetOutput(op, 0, DType::kFloat32, op.input(0).shape);
}

void InferScaler(const Operation& op) {
  InferFloatFeatures(op);
  for (const std::string_view name : {"offset", "scale"}) {
    const size_t count = op.attrs->Floats(name).size();
    if (count > 0) RequireOnePerFeature(op, name, count);
  }
}

// Each step is rounded as in float32 arithmetic, since trees may compare the result with
// thresholds that were learnt from the same values.
void RunScaler(const Operation& op, Workspace) {
  const std::span<const float> offsets = op.attrs->Floats("offset");
  const std::span<const float> scales = op.attrs->Floats("scale");
  const bool is_wide = op.input(0).dtype == DType::kFloat64;
  TransformFeatures<double>(op, [&](double value, int64_t feature) {
    const float offset = ValueForFeature(offsets, feature);
    const double centred = is_wide ? value - offset : static_cast<float>(value) - offset;
    return centred * ValueForFeature(scales, feature, 1.0F);
  });
}

void InferImputer(const Operation& op) {
  RequireType(op, 0, kFloatTypes | kSignedTypes);
  if (IsFloat(op.input(0).dtype)) {
    op.attrs->Float("replaced_value_float", 0);
    RequireOnePerFeature(op, "imputed_value_floats",
                         op.attrs->Floats("imputed_value_floats").size());
  } else {
    op.attrs->Int("replaced_value_int64", 0);
    RequireOnePerFeature(op, "imputed_value_int64s", op.attrs->Ints("imputed_value_int64s").size());
  }
  InferLikeInput(op);
}

template <typename Wide, typename Stored>
void Impute(const Operation& op, Wide replaced, std::span<const Stored> imputed) {
  TransformFeatures<Wide>(op, [&](Wide value, int64_t feature) -> Wide {
    const bool is_missing = value == replaced || (IsNan(value) && IsNan(replaced));
    return is_missing ? ValueForFeature(imputed, feature) : value;
  });
}

void RunImputer(const Operation& op, Workspace) {
  const Attributes& attrs = *op.attrs;
  if (IsFloat(op.input(0).dtype)) {
    Impute<double>(op, attrs.Float("replaced_value_float", 0),
                   attrs.Floats("imputed_value_floats"));
  } else {
    Impute<int64_t>(op, attrs.Int("replaced_value_int64", 0), attrs.Ints("imputed_value_int64s"));
  }
}

void InferBinarizer(const Operation& op) {
  RequireType(op, 0, kNumberTypes);
  op.attrs->Float("threshold", 0);
  InferLikeInput(op);
}

void RunBinarizer(const Operation& op, Workspace) {
  const float threshold = op.attrs->Float("threshold", 0);
  TransformFeatures<double>(op, [&](double value, int64_t) { return value > threshold ? 1 : 0; });
}

enum class RowNorm { kMax, kL1, kL2 };

RowNorm ReadRowNorm(const Operation& op) {
  return static_cast<RowNorm>(ReadChoice(op, "norm", {"MAX", "L1", "L2"}));
}

void InferNormalizer(const Operation& op) {
  RequireRank(op, 0, 1, 2);
  ReadRowNorm(op);
  InferFloatFeatures(op);
}

void RunNormalizer(const Operation& op, Workspace workspace) {
  const RowNorm norm = ReadRowNorm(op);
  const std::span<double> row = workspace.Take<double>(op.input(0).shape.back());
  for (int64_t first = 0; first < op.input(0).count(); first += std::ssize(row)) {
    LoadNumbers(op.input(0), first, 1, row);
    double divisor = norm == RowNorm::kMax ? row[0] : 0;
    for (const double value : row) {
      if (norm == RowNorm::kMax) divisor = std::fmax(divisor, value);
      if (norm == RowNorm::kL1) divisor += std::abs(value);
      if (norm == RowNorm::kL2) divisor += value * value;
    }
    if (norm == RowNorm::kL2) divisor = std::sqrt(divisor);
    for (double& value : row) value /= divisor != 0 ? divisor : 1;
    StoreNumbers(op.output(0), first, 1, row);
  }
}

int64_t OneWideRow(const Operation& op) {
  return Workspace::BytesFor<double>(op.input(0).shape.back());
}

// A vector counts as one row, as in ONNX Runtime.
void InferFeatureExtractor(const Operation& op) {
  RequireRank(op, 0, 1, Shape::kMaxRank);
  RequireType(op, 1, {DType::kInt64});
  Shape shape = op.input(0).rank() == 1 ? Shape{1, 1} : op.input(0).shape;
  const Shape& indices = op.input(1).shape;
  if (shape.has_rank()) {
    shape[shape.rank() - 1] =
        indices.has_rank() ? DimProduct(indices, 0, indices.rank()) : kUnknownDim;
  }
  SetOutput(op, 0, op.input(0).dtype, shape);
}

void RunFeatureExtractor(const Operation& op, Workspace) {
  const int64_t features = op.input(0).shape.back();
  const int64_t picked = op.input(1).count();
  const int64_t rows = op.output(0).count() / picked;
  const std::span<const int64_t> indices(op.input(1).as<int64_t>(), picked);
  for (const int64_t index : indices) {
    if (index < 0 || index >= features) {
      ThrowInvalid("the index {} is outside the {} features", index, features);
    }
  }
  const auto extract = [=, from = op.input(0).as<std::byte>()](auto size, std::byte* to) {
    for (int64_t row = 0; row < rows; ++row) {
      for (const int64_t index : indices) {
        std::memcpy(to, from + (row * features + index) * size, size);
        to += size;
      }
    }
  };
  const int64_t size = ElementSize(op.input(0).dtype);
  auto* values = op.output(0).as<std::byte>();
  size == sizeof(float) ? extract(std::integral_constant<int64_t, sizeof(float)>(), values)
                        : extract(size, values);
}

void InferFeatureVectorizer(const Operation& op) {
  const std::span<const int64_t> widths = op.attrs->Ints("inputdimensions");
  if (widths.size() != op.inputs.size()) ThrowInvalid("inputdimensions needs one size per input");
  Shape shape{kUnknownDim, 0};
  for (int input = 0; input < op.input_count(); ++input) {
    RequireType(op, input, kNumberTypes);
    RequireRank(op, input, 1, Shape::kMaxRank);
    if (widths[input] < 0) ThrowInvalid("inputdimensions has a negative size");
    const int64_t rows = op.input(input).rank() == 1 ? 1 : DimOf(op.input(input).shape, 0);
    shape = {MergeDims(shape[0], rows, "the number of rows"), CheckedAdd(shape[1], widths[input])};
  }
  SetOutput(op, 0, DType::kFloat32, shape);
}

// An input is cut or padded with zeros to its stated width.
void RunFeatureVectorizer(const Operation& op, Workspace) {
  const std::span<const int64_t> widths = op.attrs->Ints("inputdimensions");
  const int64_t rows = op.output(0).shape[0];
  auto* next = op.output(0).as<float>();
  for (int64_t row = 0; row < rows; ++row) {
    for (int input = 0; input < op.input_count(); ++input) {
      const int64_t features = op.input(input).count() / rows;
      for (int64_t feature = 0; feature < widths[input]; ++feature) {
        *next++ = feature < features
                      ? static_cast<float>(op.input(input).DoubleAt(row * features + feature))
                      : 0;
      }
    }
  }
}

// lamina.Translate(x, keys, values, fallback?) replaces each element by the value of its key. The
// keys are in KeyOrder. Without a fallback, an element that is not among them is an error.
void InferTranslate(const Operation& op) {
  RequireType(op, 0, {DType::kFloat64, DType::kInt64, DType::kString});
  RequireSameType(op, 1);
  for (const int input : {1, 2}) RequireRank(op, input, 1);
  RequireShape(op, 2, op.input(1).shape);
  RequireSameType(op, 3, 2);
  RequireOneElement(op, 3);
  SetOutput(op, 0, op.input(2).dtype, op.input(0).shape);
}

void RunTranslate(const Operation& op, Workspace) {
  DispatchKey(op.input(0).dtype, [&]<typename Key>(const Key&) {
    const std::span<const Key> keys(op.input(1).as<Key>(), op.input(1).count());
    const int64_t size = ElementSize(op.output(0).dtype);
    auto* next = op.output(0).as<std::byte>();
    for (const Key& key : std::span(op.input(0).as<Key>(), op.input(0).count())) {
      const auto found = std::partition_point(
          keys.begin(), keys.end(), [&](const Key& other) { return KeyOrder(other, key); });
      const void* value = op.has_input(3) ? op.input(3).data : nullptr;
      if (found != keys.end() && !KeyOrder(key, *found)) {
        value = op.input(2).as<std::byte>() + (found - keys.begin()) * size;
      }
      if (value == nullptr) ThrowInvalid("'{}' is not a known category", KeyValue(key));
      std::memcpy(next, value, size);
      next += size;
    }
  });
}

constexpr OpDef kFeatureOps[] = {
    {.name = "ai.onnx.ml.Scaler",
     .attributes = "offset scale",
     .infer = InferScaler,
     .run = RunScaler,
     .flops = OneFlopPerOutput},
    {.name = "ai.onnx.ml.Imputer",
     .attributes =
         "imputed_value_floats imputed_value_int64s replaced_value_float replaced_value_int64",
     .infer = InferImputer,
     .run = RunImputer},
    {.name = "ai.onnx.ml.Binarizer",
     .attributes = "threshold",
     .infer = InferBinarizer,
     .run = RunBinarizer,
     .flops = OneFlopPerOutput},
    {.name = "ai.onnx.ml.Normalizer",
     .attributes = "norm",
     .infer = InferNormalizer,
     .run = RunNormalizer,
     .workspace_bytes = OneWideRow,
     .flops = OneFlopPerOutput},
    {.name = "ai.onnx.ml.ArrayFeatureExtractor",
     .inputs = {2, 2},
     .infer = InferFeatureExtractor,
     .run = RunFeatureExtractor},
    {.name = "ai.onnx.ml.FeatureVectorizer",
     .inputs = {1, Arity::kAny},
     .attributes = "inputdimensions",
     .infer = InferFeatureVectorizer,
     .run = RunFeatureVectorizer},
    {.name = "lamina.Translate", .inputs = {3, 4}, .infer = InferTranslate, .run = RunTranslate},
};

}  // namespace

Family<OpDef> FeatureOps() { return kFamilyOf<kFeatureOps>; }

}  // namespace lamina
