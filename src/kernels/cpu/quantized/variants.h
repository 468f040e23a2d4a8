#pragma once

#include "kernels/variant.h"
#include "ops/forms/window.h"

namespace lamina::cpu {

Variant QuantizedDenseConvVariant();
Variant QuantizedWinogradVariant();
Variant QuantizedMatMulVariant();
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

// Roughly how long one core takes, for multiply-adds of bytes and for int8.conv.
double ByteMultiplyAddNs(double multiply_adds, Target target);
double QuantizedDenseConvNs(const Operation& op, Target target);

}  // namespace lamina::cpu
