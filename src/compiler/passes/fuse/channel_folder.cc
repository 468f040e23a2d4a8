#include "compiler/passes/fuse/channel_folder.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "compiler/passes/narrow/narrow_form.h"
#include "compiler/passes/normalize/constant_folder.h"
#include "compiler/passes/numerics/constant_facts.h"
#include "compiler/rewrite.h"
#include "ops/forms/blocks.h"
#include "ops/forms/quantized.h"
#include "ops/fused.h"

namespace lamina {
namespace {

// Convolutions and products number these inputs alike.
using fused::kConvBias;
using fused::kConvWeights;
static_assert(int{kConvWeights} == int{fused::kMatMulB} &&
              int{kConvBias} == int{fused::kMatMulBias});

constexpr const char* kWeightsOutOfRange = "the weights are extreme, or would become so";

Tensor FloatVector(std::span<const float> values) {
  return Tensor::Copy(DType::kFloat32, {std::ssize(values)}, values.data());
}

// One number for each channel of `output`, if broadcasting `operand` against it comes to that.
std::optional<std::vector<float>> PerChannelValues(const Value& operand, const Value& output) {
  if (!operand.is_constant() || output.shape.rank() < std::max(operand.shape.rank(), 1))
    return std::nullopt;
  const std::span<const float> values = operand.constant.values<float>();
  const int64_t channels = output.shape.back();
  if (operand.shape.rank() > 0 && operand.shape.back() == channels &&
      std::ssize(values) == channels) {
    return std::vector<float>(values.begin(), values.end());
  }
  constexpr int64_t kMostChannelsToRepeatFor = 1 << 16;
  if (values.size() != 1 || channels < 1 || channels > kMostChannelsToRepeatFor)
    return std::nullopt;
  return std::vector<float>(channels, values[0]);
}

// Weights are [outer, channels, inner] for each of `groups` equal runs of the output channels.
struct ChannelSplit {
  int64_t groups = 1;
  int64_t outer = 1;
  int64_t inner = 1;
};

ChannelSplit SplitWeightsByChannel(const Node& anchor) {
  const Shape& shape = anchor.input(kConvWeights)->shape;
  const int rank = shape.rank();
  if (anchor.op == fused::kConv) return {.inner = DimProduct(shape, 1, rank)};
  if (anchor.op == fused::kConvTranspose) {
    const int64_t groups = anchor.attrs.Int("group", 1);
    return {groups, shape[0] / groups, DimProduct(shape, 2, rank)};
  }
  if (anchor.attrs.Flag("transpose_b")) return {1, DimProduct(shape, 0, rank - 2), shape.back()};
  return {.outer = DimProduct(shape, 0, rank - 1)};
}

struct ScaledTensor {
  Tensor weights;
  bool underflowed = false;
};

ScaledTensor ScaledWeights(const Node& layer, std::span<const float> factors) {
  const Tensor weights = layer.input(kConvWeights)->constant.ToTensor();
  ScaledTensor scaled{Tensor::Uninitialized(DType::kFloat32, weights.shape())};
  const float* source = weights.values<float>().data();
  float* target = scaled.weights.values<float>().data();
  const ChannelSplit split = SplitWeightsByChannel(layer);
  const int64_t group_channels = std::ssize(factors) / split.groups;
  for (int64_t run = 0; run < split.groups * split.outer; ++run) {
    for (const float factor : factors.subspan(run / split.outer * group_channels, group_channels)) {
      for (int64_t index = 0; index < split.inner; ++index, ++source, ++target) {
        *target = *source * factor;
        if (std::abs(*target) < FLT_MIN && *source != 0 && factor != 0) {
          scaled.underflowed = true;
          // Unlike a zero, this keeps an infinity.
          if (*target == 0) *target = std::copysign(FLT_TRUE_MIN, *target);
        }
      }
    }
  }
  return scaled;
}

std::optional<NarrowForm> ScaledNarrowForm(const Node& layer, const Tensor& factors) {
  const ChannelSplit split = SplitWeightsByChannel(layer);
  const int64_t channels = factors.shape()[0] / split.groups;
  return layer.input(kConvWeights)
      ->narrow->Scaled({split.groups, split.outer, channels, split.inner},
                       factors.Reshaped({split.groups, 1, channels, 1}));
}

// Whether the largest weight, before and after scaling, is normal and no more than moderate. With a
// larger one, ordinary inputs could overflow in one form and not in the other.
bool StaysInRange(double before, double after) {
  return std::max(before, after) <= kModerate && (after == 0 || after >= FLT_MIN);
}

// The kernels multiply B by alpha as they pack it.
std::optional<std::string> ScaleAlpha(Node& product, float factor) {
  const float alpha = product.attrs.Float("alpha", 1) * factor;
  const Value& b = *product.input(fused::kMatMulB);
  if (alpha != 0 && !IsModerate(alpha)) return "the merged factor is extreme";
  if (b.is_constant()) {
    const double largest = MagnitudesOf(b.constant).largest;
    if (!StaysInRange(largest, largest * std::abs(alpha))) return kWeightsOutOfRange;
  } else if (std::abs(alpha) > 1) {
    return "the scaled operand could overflow";
  }
  product.attrs.Set("alpha", alpha);
  return std::nullopt;
}

}  // namespace

bool IsQuantizedLayer(const Node& node) {
  return node.op == fused::kQuantizedConv || node.op == fused::kQuantizedMatMul;
}

bool MustAddLast(const Node& layer, const ExactReader& reader) {
  return reader.exists() && !IsQuantizedLayer(layer) && MaySumIntegers(layer);
}

bool ChannelFolder::Fold(Node& layer, const Node& step, StepKind kind, const ExactReader& reader) {
  const bool scales = kind == StepKind::kMul || kind == StepKind::kDiv;
  if (!scales && kind != StepKind::kAdd && kind != StepKind::kSub) return false;
  std::optional<std::vector<float>> values =
      PerChannelValues(*OtherInput(step, layer.output()), *layer.output());
  if (!values || values->empty()) return false;
  if (model_.frugal && !scales && layer.input(kConvBias) == nullptr &&
      OtherInput(step, layer.output())->shape.element_count() < std::ssize(*values)) {
    return false;
  }
  if (kind == StepKind::kSub)
    std::transform(values->begin(), values->end(), values->begin(), std::negate<>());

  Obstacle obstacle;
  if (const Value* bias = layer.input(kConvBias); bias != nullptr && !bias->is_constant()) {
    obstacle = "the layer's bias is not constant";
  } else if (scales) {
    obstacle = Scale(layer, FloatVector(*values), kind == StepKind::kDiv, reader);
  } else {
    obstacle = Shift(layer, FloatVector(*values), reader);
  }
  return !obstacle ||
         model_.Decline(step, scales ? "fold a scale" : "fold a shift", *std::move(obstacle));
}

ChannelFolder::Obstacle ChannelFolder::Shift(Node& layer, Tensor shifts,
                                             const ExactReader& reader) {
  const Value* bias = layer.input(kConvBias);
  if (bias != nullptr && model_.exact) return kExactBuild;
  if (MustAddLast(layer, reader) && !HoldsCoarseNumbers(shifts)) return reader.reason;
  // A sum starts from its bias, so a large one would round every term.
  if (MagnitudesOf(shifts).largest > kModerate ||
      (bias != nullptr && MagnitudesOf(bias->constant).largest > kModerate)) {
    return "the shift or the bias is very large";
  }
  if (bias != nullptr) {
    const std::span<float> sums = shifts.values<float>();
    std::transform(sums.begin(), sums.end(), bias->constant.values<float>().begin(), sums.begin(),
                   std::plus<>());
  }
  SetBias(layer, std::move(shifts));
  return std::nullopt;
}

ChannelFolder::Obstacle ChannelFolder::Scale(Node& layer, const Tensor& operands, bool divides,
                                             const ExactReader& reader) {
  if (model_.exact) return kExactBuild;
  const bool keeps_sums = IsQuantizedLayer(layer) ? reader.is_direct() : MustAddLast(layer, reader);
  if (keeps_sums && !HoldsPowersOfTwo(operands)) return reader.reason;

  const std::span<const float> given = operands.values<float>();
  const auto scaled = [&](const Constant* numbers) {
    Tensor results = FloatVector(given);
    for (size_t channel = 0; channel < given.size(); ++channel) {
      const float number = numbers != nullptr ? numbers->values<float>()[channel] : 1;
      results.values<float>()[channel] =
          divides ? number / given[channel] : number * given[channel];
    }
    return results;
  };
  // Dead channels have tiny factors, which do no harm beside a live one.
  const Tensor factors = scaled(nullptr);
  const double largest = MagnitudesOf(factors).largest;
  if (largest != 0 && !IsModerate(largest)) return "the factor is extreme";

  const Value* old_bias = layer.input(kConvBias);
  Tensor bias = old_bias != nullptr ? scaled(&old_bias->constant) : Tensor();
  if (bias.defined() && MagnitudesOf(bias).largest > FLT_MAX)
    return "the scaled bias would overflow";
  if (Obstacle obstacle = ScaleWeights(layer, factors, reader)) return obstacle;
  if (bias.defined()) SetBias(layer, std::move(bias));
  return std::nullopt;
}

ChannelFolder::Obstacle ChannelFolder::ScaleWeights(Node& layer, const Tensor& factors,
                                                    const ExactReader& reader) {
  const std::span<const float> values = factors.values<float>();
  if (layer.op == fused::kMatMul &&
      std::count(values.begin(), values.end(), values[0]) == std::ssize(values)) {
    return ScaleAlpha(layer, values[0]);
  }
  if (layer.op == fused::kBlockMatMul) return "the weights are in blocks";
  if (IsQuantizedLayer(layer)) {
    Value* by = model_.NewConstant(layer.provenance.name + ":factors", factors);
    Value* scales = layer.input(fused::kQuantWeightScales);
    layer.SetInput(fused::kQuantWeightScales,
                   Emit(model_, layer, scales->name, "Mul", {scales, by}));
    return std::nullopt;
  }
  Value* weights = layer.input(kConvWeights);
  if (!weights->is_constant() || weights->shape.element_count() == 0)
    return "the weights are not constant";
  std::optional<NarrowForm> narrow;
  if (weights->narrow != nullptr) {
    narrow = ScaledNarrowForm(layer, factors);
    if (!narrow) return "the weights would not stay narrow";
  }
  if (weights->uses().size() > 1) {
    // Narrow copies share their codes, and differ only in their scales.
    const int64_t bytes = weights->constant.size_bytes();
    if (bytes > copied_bytes_left_ || (bytes > kSmallConstantBytes && !narrow))
      return "the weights are tied, and too large to copy";
    copied_bytes_left_ -= bytes;
  }
  ScaledTensor scaled = ScaledWeights(layer, values);
  if (!StaysInRange(MagnitudesOf(weights->constant).largest,
                    MagnitudesOf(scaled.weights).largest) ||
      (scaled.underflowed && reader.is_direct())) {
    return kWeightsOutOfRange;
  }
  layer.SetInput(kConvWeights, model_.NewConstant(weights->name, std::move(scaled.weights)));
  if (narrow) layer.input(kConvWeights)->narrow = std::make_shared<NarrowForm>(*std::move(narrow));
  DeferWidening(*layer.input(kConvWeights));
  if (weights->uses().empty()) weights->constant = {};
  return std::nullopt;
}

void ChannelFolder::SetBias(Node& layer, Tensor bias) {
  layer.SetInput(kConvBias, model_.NewConstant(layer.provenance.name + ":bias", std::move(bias)));
}

}  // namespace lamina
