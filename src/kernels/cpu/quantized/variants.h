#pragma once

#include "kernels/variant.h"
#include "ops/forms/window.h"

namespace lamina::cpu {

Variant QuantizedDenseConvVariant();
Variant QuantizedWinogradVariant();
Variant QuantizedMatMulVariant();
Variant IntegerProductVariant();
Variant QuantizedDepthwiseVariant();
Variant QuantizedMaxPoolVariant();
Variant QuantizedAveragePoolVariant();
Variant QuantizedAddVariant();
Variant QuantizedMulVariant();
Variant LookupVariant();
Variant QuantizeVariant();
Variant DequantizeVariant();
Variant DynamicQuantizeVariant();

// What the variants of the quantised convolution and product have in common.
Variant QuantizedLayerVariant(std::string_view id, std::string_view op);
bool HasConstantByteWeights(const Operation& op);
// Those kernels copy padded rows, so they leave absurd pads and dilations to the reference.
bool HasModestWindow(const ImageWindow& window);
// The width of such a copy, in which `outputs` windows fit.
int64_t PaddedWidth(const WindowAxis& width, int64_t outputs);

// The estimate of int8.conv.
double QuantizedDenseConvNs(const Operation& op, Processor processor);

}  // namespace lamina::cpu
