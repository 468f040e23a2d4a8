#include "import/onnx/microsoft/composites.h"

#include "import/onnx/ml/ml_composites.h"

namespace lamina::onnx {

const Composite* FindComposite(std::string_view name) {
  for (const std::span<const Composite> family :
       {FusedLayerComposites(), NormComposites(), QuantizedComposites(), AttentionComposites(),
        DecoderComposites(), TokenMixingComposites(), MlModelComposites(), MlEncoderComposites()}) {
    for (const Composite& composite : family) {
      if (composite.name == name) return &composite;
    }
  }
  return nullptr;
}

}  // namespace lamina::onnx
