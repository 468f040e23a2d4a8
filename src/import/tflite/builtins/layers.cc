#include "import/tflite/builtins/layers.h"

#include <algorithm>

#include "ops/forms/quantized.h"

namespace lamina::tflite {

bool PadsToSame(const Translation& t) {
  const int64_t padding = t.options().Int(kPadding.name) - (t.builtin().is_custom() ? 1 : 0);
  if (padding != 0 && padding != 1) ThrowInvalid("its padding is neither SAME nor VALID");
  return padding == 0;
}

Numbers SpatialOptions(const Translation& t, std::string_view prefix) {
  Numbers values;
  for (const char axis : {'d', 'h', 'w'}) {
    const std::string name = fmt::format("{}_{}", prefix, axis);
    if (!t.options().Has(name)) continue;
    values.push_back(t.options().Int(name));
    if (values.back() < 1) ThrowInvalid("its {} is {}", name, values.back());
  }
  return values;
}

Attributes WindowAttributes(const Translation& t) {
  Attributes attributes = {{"strides", SpatialOptions(t, "stride")}};
  if (PadsToSame(t)) attributes.Set("auto_pad", std::string("SAME_UPPER"));
  const Numbers dilations = SpatialOptions(t, "dilation");
  if (!dilations.empty()) attributes.Set("dilations", dilations);
  const Numbers filter = SpatialOptions(t, "filter");
  if (!filter.empty()) attributes.Set("kernel_shape", filter);
  return attributes;
}

bool IsDynamicRange(const Translation& t) {
  const Value* weights = t.Stored(1);
  const Encoding& encoding = t.EncodingOf(1);
  return t.Stored(0)->dtype == DType::kFloat32 && weights->is_constant() &&
         weights->dtype == DType::kInt8 && encoding.is_quantized() && !encoding.is_only_storage &&
         encoding.axis == 0 && encoding.block_size == 0 &&
         DimProduct(weights->shape, 1, weights->shape.rank()) <= fused::kMaxQuantizedDepth &&
         std::count(encoding.zero_points.begin(), encoding.zero_points.end(), 0) ==
             std::ssize(encoding.zero_points);
}

Value* DynamicRangeLayer(Translation& t, std::string_view op, Value* x, Value* weights,
                         const Numbers& channel_shape, Attributes attributes) {
  enum { kCodes, kScale, kZeroPoint };
  const std::vector<Value*> input = t.AddWithOutputs(3, "DynamicQuantizeLinear", {x});
  Value* sums =
      t.Main(t.Add(op, {input[kCodes], weights, input[kZeroPoint]}, std::move(attributes)));
  const std::vector<float>& scales = t.EncodingOf(1).scales;
  Value* weight_scales = t.Reshape(t.Floats(scales, {std::ssize(scales)}), channel_shape);
  return t.Add("Mul",
               {t.Cast(sums, DType::kFloat32), t.Add("Mul", {input[kScale], weight_scales})});
}

}  // namespace lamina::tflite
