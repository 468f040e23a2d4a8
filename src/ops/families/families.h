#pragma once

#include "ops/family.h"
#include "ops/op.h"

namespace lamina {

// Each family is one file below this folder, which ends with the table of its definitions.
Family<OpDef> UnaryOps();
Family<OpDef> BinaryOps();
Family<OpDef> CastOps();
Family<OpDef> ReductionOps();
Family<OpDef> ReshapeOps();
Family<OpDef> MovementOps();
Family<OpDef> SlicingOps();
Family<OpDef> PaddingOps();
Family<OpDef> FailureOps();
Family<OpDef> DeviceOps();
Family<OpDef> ContainerOps();
Family<OpDef> StringOps();
Family<OpDef> FeatureOps();
Family<OpDef> ForestOps();
Family<OpDef> ScoringOps();
Family<OpDef> IndexingOps();
Family<OpDef> GeneratorOps();
Family<OpDef> RandomOps();
Family<OpDef> SearchOps();
Family<OpDef> SignalOps();
Family<OpDef> LossOps();
Family<OpDef> FusedElementwiseOps();
Family<OpDef> ConvolutionOps();
Family<OpDef> PoolingOps();
Family<OpDef> MatrixOps();
Family<OpDef> NormalizationOps();
Family<OpDef> ResamplingOps();
Family<OpDef> RecurrentOps();
Family<OpDef> IntegerLstmOps();
Family<OpDef> AttentionOps();
Family<OpDef> RotaryOps();
Family<OpDef> CacheOps();
Family<OpDef> DetectionOps();
Family<OpDef> QuantizationOps();
Family<OpDef> BlockQuantizedOps();
Family<OpDef> FusedQuantizedOps();
Family<OpDef> NarrowLayerOps();
Family<OpDef> SoftmaxOps();
Family<OpDef> EinsumOps();
Family<OpDef> SamplingOps();
Family<OpDef> FusedAttentionOps();
Family<OpDef> TokenMixingOps();
Family<OpDef> QuantizedLayerOps();
Family<OpDef> MicrosoftQuantizedOps();

}  // namespace lamina
