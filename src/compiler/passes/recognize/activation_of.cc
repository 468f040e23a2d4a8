#include "compiler/passes/recognize/activation_of.h"

#include <cmath>
#include <limits>

#include "compiler/rewrite.h"

namespace lamina {
namespace {

constexpr float kUnbounded = std::numeric_limits<float>::infinity();

std::optional<float> ClipBound(const Node& clip, std::string_view attribute, int input,
                               float fallback) {
  const std::optional<double> bound = clip.input(input) != nullptr
                                          ? ScalarOf(clip.input(input))
                                          : clip.attrs.Float(attribute, fallback);
  if (!bound) return std::nullopt;
  return std::isnan(*bound) ? fallback : static_cast<float>(*bound);  // No number is beyond NaN.
}

}  // namespace

std::optional<Activation> ActivationOf(const Node& node) {
  if (node.outputs().size() != 1 || node.output()->dtype != DType::kFloat32) return std::nullopt;
  const Attributes& attrs = node.attrs;
  if (node.op == "Relu") return Activation{ActivationKind::kClip, 0, kUnbounded};
  if (node.op == "Sigmoid") return Activation{ActivationKind::kSigmoid};
  if (node.op == "Tanh") return Activation{ActivationKind::kTanh};
  if (node.op == "HardSwish") return Activation{ActivationKind::kHardSwish, 1.0F / 6, 0.5F};
  if (node.op == "Swish" && attrs.Float("alpha", 1) == 1) return Activation{ActivationKind::kSilu};
  if (node.op == "LeakyRelu")
    return Activation{ActivationKind::kLeakyRelu, attrs.Float("alpha", 0.01F)};
  if (node.op == "HardSigmoid") {
    return Activation{ActivationKind::kHardSigmoid, attrs.Float("alpha", 0.2F),
                      attrs.Float("beta", 0.5F)};
  }
  if (node.op == "Gelu") {
    const bool tanh = attrs.String("approximate", "none") == "tanh";
    return Activation{tanh ? ActivationKind::kGeluTanh : ActivationKind::kGelu};
  }
  if (node.op == "Clip") {
    const std::optional<float> low = ClipBound(node, "min", 1, -kUnbounded);
    const std::optional<float> high = ClipBound(node, "max", 2, kUnbounded);
    if (low && high) return Activation{ActivationKind::kClip, *low, *high};
  }
  return std::nullopt;
}

}  // namespace lamina
