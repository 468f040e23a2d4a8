#include "kernels/cpu/quantized/encoding.h"

namespace lamina::cpu {

ByteEncoding ByteEncoding::Of(const Quantizer& quantizer) {
  return {static_cast<float>(quantizer.lowest() - quantizer.zero_point),
          static_cast<float>(quantizer.highest() - quantizer.zero_point), quantizer.zero_point,
          quantizer.scale};
}

ByteEncoding ByteEncoding::Of(const QuantizedResult& result) {
  const Quantizer& quantizer = result.quantizer;
  ByteEncoding encoding = Of(quantizer);
  if (result.activation.kind == ActivationKind::kClip) {
    encoding.low =
        static_cast<float>(quantizer.Encode(result.activation.alpha) - quantizer.zero_point);
    encoding.high =
        static_cast<float>(quantizer.Encode(result.activation.beta) - quantizer.zero_point);
  }
  return encoding;
}

LayerFinish LayerFinish::Of(const Operation& op, const QuantizedResult& result) {
  const auto optional = [&op]<typename T>(int input, T /*type*/) {
    return op.has_input(input) ? op.input(input).as<const T>() : nullptr;
  };
  const DType input_type = op.input(fused::kQuantX).dtype;
  LayerFinish finish{
      .input = ByteDecoding::Of(Quantizer::FromInputs(op, fused::kQuantXScale, input_type)),
      .weight_scales = optional(fused::kQuantWeightScales, float{}),
      .weight_zero_points = optional(fused::kQuantWeightZeroPoints, int8_t{}),
      .bias = optional(fused::kQuantBias, float{}),
      .residual = optional(fused::kQuantResidual, float{}),
      .output = op.output(0).data,
      .output_pitch = op.output(0).last_axis_pitch(),
      .real_output = result.is_real(),
      .activation = result.activation};
  if (finish.residual != nullptr) {
    finish.residual_pitch = op.input(fused::kQuantResidual).last_axis_pitch();
  }
  if (!finish.real_output) finish.encoding = ByteEncoding::Of(result);
  return finish;
}

}  // namespace lamina::cpu
