#pragma once

#include <span>

#include "kernels/variant.h"

namespace lamina::cpu {

// Each family of tuned CPU kernels has a folder here, and lists its variants in variants.cc. A
// cut-down runtime links each list whole or not at all, so large kernels that common networks do
// without have lists of their own.
std::span<const Variant> ConvVariants();
std::span<const Variant> WinogradConvVariants();
std::span<const Variant> GroupedConvVariants();
std::span<const Variant> OtherConvVariants();
std::span<const Variant> MatMulVariants();
std::span<const Variant> CrossedVariants();
std::span<const Variant> NarrowVariants();
std::span<const Variant> PairVariants();
std::span<const Variant> PoolingVariants();
std::span<const Variant> ElementwiseVariants();
std::span<const Variant> TypedVariants();
std::span<const Variant> MovementVariants();
std::span<const Variant> ReductionVariants();
std::span<const Variant> ContractionVariants();
std::span<const Variant> SoftmaxVariants();
std::span<const Variant> NormVariants();
std::span<const Variant> AttentionVariants();
std::span<const Variant> ResizeVariants();
std::span<const Variant> RecurrentVariants();
std::span<const Variant> QuantizedVariants();
std::span<const Variant> BlockVariants();
std::span<const Variant> ForestVariants();

}  // namespace lamina::cpu
