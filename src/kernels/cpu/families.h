#pragma once

#include "kernels/variant.h"
#include "ops/family.h"

namespace lamina::cpu {

// Each family of tuned CPU kernels has a folder here, and lists its variants in variants.cc. Some
// cut-down runtimes link a list whole or not at all, so large kernels that common networks do
// without have lists of their own.
Family<Variant> ConvVariants();
Family<Variant> WinogradConvVariants();
Family<Variant> GroupedConvVariants();
Family<Variant> OtherConvVariants();
Family<Variant> UnpackedConvVariants();
Family<Variant> MatMulVariants();
Family<Variant> GeneralMatMulVariants();
Family<Variant> CrossedVariants();
Family<Variant> NarrowVariants();
Family<Variant> PairVariants();
Family<Variant> PoolingVariants();
Family<Variant> ElementwiseVariants();
Family<Variant> TypedVariants();
Family<Variant> MovementVariants();
Family<Variant> ReductionVariants();
Family<Variant> ContractionVariants();
Family<Variant> SoftmaxVariants();
Family<Variant> NormVariants();
Family<Variant> AttentionVariants();
Family<Variant> ResizeVariants();
Family<Variant> RecurrentVariants();
Family<Variant> QuantizedVariants();
Family<Variant> BlockVariants();
Family<Variant> ForestVariants();

}  // namespace lamina::cpu
