#pragma once

#include <span>

#include "ops/op.h"

namespace lamina {

// Each family is one file below this folder, which ends with the table of its definitions.
std::span<const OpDef> UnaryOps();
std::span<const OpDef> BinaryOps();
std::span<const OpDef> CastOps();
std::span<const OpDef> ReductionOps();
std::span<const OpDef> ReshapeOps();
std::span<const OpDef> MovementOps();
std::span<const OpDef> SlicingOps();
std::span<const OpDef> PaddingOps();
std::span<const OpDef> FailureOps();
std::span<const OpDef> DeviceOps();
std::span<const OpDef> ContainerOps();
std::span<const OpDef> StringOps();
std::span<const OpDef> FeatureOps();
std::span<const OpDef> ForestOps();
std::span<const OpDef> ScoringOps();
std::span<const OpDef> IndexingOps();
std::span<const OpDef> GeneratorOps();
std::span<const OpDef> RandomOps();
std::span<const OpDef> SearchOps();
std::span<const OpDef> SignalOps();
std::span<const OpDef> LossOps();
std::span<const OpDef> FusedElementwiseOps();
std::span<const OpDef> ConvolutionOps();
std::span<const OpDef> PoolingOps();
std::span<const OpDef> MatrixOps();
std::span<const OpDef> NormalizationOps();
std::span<const OpDef> ResamplingOps();
std::span<const OpDef> RecurrentOps();
std::span<const OpDef> IntegerLstmOps();
std::span<const OpDef> AttentionOps();
std::span<const OpDef> RotaryOps();
std::span<const OpDef> CacheOps();
std::span<const OpDef> DetectionOps();
std::span<const OpDef> QuantizationOps();
std::span<const OpDef> BlockQuantizedOps();
std::span<const OpDef> FusedQuantizedOps();
std::span<const OpDef> NarrowLayerOps();
std::span<const OpDef> SoftmaxOps();
std::span<const OpDef> EinsumOps();
std::span<const OpDef> SamplingOps();
std::span<const OpDef> FusedAttentionOps();
std::span<const OpDef> TokenMixingOps();
std::span<const OpDef> QuantizedLayerOps();
std::span<const OpDef> MicrosoftQuantizedOps();

}  // namespace lamina
