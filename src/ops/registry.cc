#include <algorithm>
#include <vector>

#include "ops/families/families.h"
#include "ops/op.h"

namespace lamina {
namespace {

std::vector<const OpDef*> CollectOps() {
  std::vector<const OpDef*> ops;
  for (const Family<OpDef> family :
       {UnaryOps(),       BinaryOps(),           CastOps(),           ReductionOps(),
        ReshapeOps(),     MovementOps(),         SlicingOps(),        PaddingOps(),
        FailureOps(),     DeviceOps(),           ContainerOps(),      StringOps(),
        FeatureOps(),     ForestOps(),           ScoringOps(),        IndexingOps(),
        GeneratorOps(),   RandomOps(),           SearchOps(),         SignalOps(),
        LossOps(),        FusedElementwiseOps(), ConvolutionOps(),    PoolingOps(),
        MatrixOps(),      NormalizationOps(),    ResamplingOps(),     RecurrentOps(),
        IntegerLstmOps(), AttentionOps(),        RotaryOps(),         CacheOps(),
        DetectionOps(),   QuantizationOps(),     BlockQuantizedOps(), FusedQuantizedOps(),
        SoftmaxOps(),     EinsumOps(),           SamplingOps(),       FusedAttentionOps(),
        TokenMixingOps(), QuantizedLayerOps(),   NarrowLayerOps(),    MicrosoftQuantizedOps()}) {
    ops.insert(ops.end(), family.begin(), family.end());
  }
  std::sort(ops.begin(), ops.end(),
            [](const OpDef* a, const OpDef* b) { return a->name < b->name; });
  return ops;
}

}  // namespace

std::span<const OpDef* const> AllOps() {
  static const std::vector<const OpDef*> kOps = CollectOps();
  return kOps;
}

const OpDef* FindOp(std::string_view name) {
  const auto ops = AllOps();
  const auto found = std::partition_point(ops.begin(), ops.end(),
                                          [name](const OpDef* def) { return def->name < name; });
  return found != ops.end() && (*found)->name == name ? *found : nullptr;
}

const OpDef& GetOp(std::string_view name) {
  const OpDef* def = FindOp(name);
  if (def == nullptr) ThrowUnsupported("the operator {} is not supported", name);
  return *def;
}

}  // namespace lamina
