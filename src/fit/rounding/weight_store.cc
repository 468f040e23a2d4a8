#include "fit/rounding/weight_store.h"

#include <algorithm>

#include "base/tensor/convert.h"
#include "ops/iteration.h"

namespace lamina::fit {
namespace {

// [outer, middle, inner] becomes [middle, outer, inner].
template <typename Element>
Tensor SwapLeadingAxes(const Tensor& tensor, int64_t outer, int64_t middle, const Shape& shape) {
  if (outer == 1 || middle == 1) return tensor.Reshaped(shape);
  const int64_t inner = shape.element_count() / outer / middle;
  Tensor swapped = Tensor::Uninitialized(tensor.dtype(), shape);
  const Element* from = tensor.values<Element>().data();
  Element* to = swapped.values<Element>().data();
  for (int64_t row = 0; row < middle; ++row) {
    for (int64_t column = 0; column < outer; ++column) {
      const Element* run = from + (column * middle + row) * inner;
      for (int64_t index = 0; index < inner; ++index) *to++ = run[index];
    }
  }
  return swapped;
}

int64_t SizeBeforeChannels(const WeightedLayer& layer) {
  return SplitAtAxis(layer.weights.shape(), layer.channel_axis).outer;
}

HalfWeights Narrowed(const Tensor& weights, DType dtype) {
  HalfWeights half{Converted(weights, dtype)};
  double energy = 0;
  double lost = 0;
  int64_t index = 0;
  for (const double weight : weights.values<float>()) {
    const double miss = weight - LoadAsDouble(dtype, half.values.data(), index++);
    energy += weight * weight;
    lost += miss * miss;
  }
  half.relative_squared_error = energy > 0 ? lost / energy : 0;
  return half;
}

}  // namespace

const RoundedWeights& WeightStore::Integers(const WeightedLayer& layer, Form form) {
  if (!HasBlocks(form)) form = Form::kByteWeights;  // Those with a scale for each row are alike.
  RoundedWeights& rounded = integers_[{layer.weights_name, form}];
  if (rounded.codes.defined()) return rounded;
  const Tensor rows = SwapLeadingAxes<float>(layer.weights, SizeBeforeChannels(layer),
                                             layer.channels(), {layer.channels(), layer.depth()});
  const auto moments = moments_.find(layer.weights_name);
  rounded =
      RoundWeights(rows, form, moments != moments_.end() ? moments->second.get() : nullptr, pool_);
  return rounded;
}

const HalfWeights& WeightStore::Halves(const WeightedLayer& layer) {
  HalfWeights& half = halves_[layer.weights_name];
  if (half.values.defined()) return half;
  half = Narrowed(layer.weights, DType::kFloat16);
  // Beyond this, some weights lie outside float16's range.
  constexpr double kErrorOfBfloat16 = 3e-6;
  if (!(half.relative_squared_error < kErrorOfBfloat16)) {
    half = Narrowed(layer.weights, DType::kBFloat16);
  }
  return half;
}

double WeightStore::RelativeSquaredError(const WeightedLayer& layer, Form form) {
  if (form == Form::kFloat) return 0;
  return form == Form::kHalfWeights ? Halves(layer).relative_squared_error
                                    : Integers(layer, form).relative_squared_error;
}

Tensor InWeightsOrder(const WeightedLayer& layer, const Tensor& codes) {
  return SwapLeadingAxes<int8_t>(codes, layer.channels(), SizeBeforeChannels(layer),
                                 layer.weights.shape());
}

}  // namespace lamina::fit
