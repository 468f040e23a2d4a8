#pragma once

#include "import/tflite/builtins/translation.h"

// What the convolutions, pooling and products share.
namespace lamina::tflite {

inline constexpr Option kPadding = {"padding", Option::kByte};

// Whether `padding` is SAME, and not VALID. The custom operators count these from 1.
bool PadsToSame(const Translation& t);
// The options PREFIX_d, if there is one, PREFIX_h and PREFIX_w, or nothing without them.
Numbers SpatialOptions(const Translation& t, std::string_view prefix);
// The padding, strides, dilations and filter size, as the attributes of Conv or a pool.
Attributes WindowAttributes(const Translation& t);

// Whether float inputs meet int8 weights, and are to be quantised as the layer runs.
bool IsDynamicRange(const Translation& t);
// That layer, by ConvInteger or MatMulInteger: `x` has one scale, and the result no bias yet.
// `channel_shape` lays the weights' scales against the result.
Value* DynamicRangeLayer(Translation& t, std::string_view op, Value* x, Value* weights,
                         const Numbers& channel_shape, Attributes attributes);

}  // namespace lamina::tflite
