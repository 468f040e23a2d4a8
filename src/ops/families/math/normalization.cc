#include <algorithm>
#include <cmath>

#include "base/function_ref.h"
#include "ops/families/families.h"
#include "ops/families/math/layer_rules.h"
#include "ops/forms/rows.h"
#include "ops/fused.h"

namespace lamina {
namespace {

struct Moments {
  double mean = 0;
  double variance = 0;

  double InverseDeviation(double epsilon) const { return 1 / std::sqrt(variance + epsilon); }
};

// Without `centred`, the mean is taken as 0, so that the variance is the mean square.
Moments MomentsOf(int64_t count, FunctionRef<double(int64_t)> read, bool centred = true) {
  Moments moments;
  for (int64_t index = 0; centred && index < count; ++index) moments.mean += read(index);
  if (centred) moments.mean /= static_cast<double>(count);
  for (int64_t index = 0; index < count; ++index) {
    const double deviation = read(index) - moments.mean;
    moments.variance += deviation * deviation;
  }
  moments.variance /= static_cast<double>(count);
  return moments;
}

double NormEpsilon(const Operation& op) { return op.attrs->Float("epsilon", 1e-5F); }

template <int kPerElement>
double NormFlops(const Operation& op) {
  return static_cast<double>(op.input(0).count()) * kPerElement;
}

// X as [batch, channels, positions]. A vector is a batch with one channel.
struct ChannelPlanes {
  int64_t batch;
  int64_t channels;
  int64_t positions;

  explicit ChannelPlanes(const Shape& x)
      : batch(x.rank() > 0 ? x[0] : kUnknownDim),
        channels(x.rank() > 1 ? x[1] : (x.has_rank() ? 1 : kUnknownDim)),
        positions(DimProduct(x, 2, x.rank())) {
    if (x.has_rank() && x.rank() == 0) ThrowInvalid("the input is a scalar");
  }
};

void InferSameFloats(const Operation& op) {
  SetOutput(op, 0, RequireFloats(op), op.input(0).shape);
}

// Before opset 9, `spatial` 0 gives every element of an image statistics of its own.
bool HasStatisticsPerElement(const Operation& op) { return !op.attrs->Flag("spatial", true); }

void InferBatchNorm(const Operation& op) {
  const Shape& x = op.input(0).shape;
  Shape statistics = {ChannelPlanes(x).channels};
  if (HasStatisticsPerElement(op) && x.rank() != 1) {
    statistics = x.has_rank() ? SubShape(x, 1, x.rank()) : x;
  }
  for (int input = 1; input < 5; ++input) {
    RequireType(op, input, kFloatTypes);
    RequireShape(op, input, statistics);
  }
  SetOutput(op, 0, RequireFloats(op, {}), x);
  if (op.attrs->Flag("training_mode")) {
    if (op.output_count() > 1 && x.is_static() && x.element_count() == 0) {
      ThrowInvalid("an empty batch has no statistics");
    }
    SetOutput(op, 1, op.input(3).dtype, statistics);
    SetOutput(op, 2, op.input(4).dtype, statistics);
  } else if (op.output_count() > 1) {
    ThrowUnsupported("the outputs for training are supported only with training_mode");
  }
}

void RunBatchNorm(const Operation& op, Workspace /*workspace*/) {
  const TensorView& x = op.input(0);
  const int64_t channels = op.input(1).count();
  const int64_t per_channel = x.count() / channels;
  const int64_t positions = per_channel / x.shape[0];
  for (int64_t channel = 0; channel < channels; ++channel) {
    const auto index_of = [&](int64_t k) {
      return (k / positions * channels + channel) * positions + k % positions;
    };
    Moments moments{op.input(3).DoubleAt(channel), op.input(4).DoubleAt(channel)};
    if (op.attrs->Flag("training_mode")) {
      const Moments running = moments;
      const double keep = op.attrs->Float("momentum", 0.9F);
      moments = MomentsOf(per_channel, [&](int64_t k) { return x.DoubleAt(index_of(k)); });
      WriteOutput(op, 1, channel, running.mean * keep + moments.mean * (1 - keep));
      WriteOutput(op, 2, channel, running.variance * keep + moments.variance * (1 - keep));
    }
    const double scale = op.input(1).DoubleAt(channel) * moments.InverseDeviation(NormEpsilon(op));
    const double bias = op.input(2).DoubleAt(channel);
    for (int64_t k = 0; k < per_channel; ++k) {
      const int64_t index = index_of(k);
      WriteOutput(op, 0, index, (x.DoubleAt(index) - moments.mean) * scale + bias);
    }
  }
}

void InferInstanceNorm(const Operation& op) {
  const int64_t channels = ChannelPlanes(op.input(0).shape).channels;
  RequireShape(op, 1, {channels});
  RequireShape(op, 2, {channels});
  InferSameFloats(op);
}

void InferGroupNorm(const Operation& op) {
  const int64_t channels = ChannelPlanes(op.input(0).shape).channels;
  const int64_t groups = CountAttribute(op, "num_groups", 0);
  if (IsKnown(channels) && channels % groups != 0) {
    ThrowInvalid("{} channels do not divide into {} groups", channels, groups);
  }
  const Shape parameters = {op.opset < 21 ? groups : channels};
  RequireShape(op, 1, parameters);
  RequireShape(op, 2, parameters);
  InferSameFloats(op);
}

// InstanceNormalization too, which has one group for each channel.
void RunGroupNorm(const Operation& op, Workspace /*workspace*/) {
  const TensorView& x = op.input(0);
  const ChannelPlanes planes(x.shape);
  const int64_t image_size = planes.channels * planes.positions;
  const int64_t group_size = image_size / op.attrs->Int("num_groups", planes.channels);
  const int64_t per_parameter = image_size / op.input(1).count();
  for (int64_t first = 0; first < x.count(); first += group_size) {
    const Moments moments = MomentsOf(group_size, [&](int64_t k) { return x.DoubleAt(first + k); });
    const double inverse = moments.InverseDeviation(NormEpsilon(op));
    for (int64_t index = first; index < first + group_size; ++index) {
      const int64_t parameter = index % image_size / per_parameter;
      const double normal = (x.DoubleAt(index) - moments.mean) * inverse;
      WriteOutput(op, 0, index,
                  normal * op.input(1).DoubleAt(parameter) + op.input(2).DoubleAt(parameter));
    }
  }
}

void InferLayerNorm(const Operation& op) {
  const Shape& x = op.input(0).shape;
  const DType dtype = RequireFloats(op, {});
  const bool is_rms = op.def->name == "RMSNormalization";
  if (!is_rms) RequireFloats(op);
  RequireType(op, 1, kFloatTypes);
  RequireBroadcastsTo(op, 1, x);
  RequireBroadcastsTo(op, 2, x);
  SetOutput(op, 0, is_rms ? op.input(1).dtype : dtype, x);
  Shape statistics = x;
  if (x.has_rank()) {
    const int first = NormalizeAxis(op.attrs->Int("axis", -1), x.rank());
    for (int axis = first; axis < x.rank(); ++axis) statistics[axis] = 1;
  }
  if (op.output_count() == 1) return;
  if (op.attrs->Int("stash_type", 1) != 1) ThrowUnsupported("stash_type must be float32");
  SetOutput(op, 1, DType::kFloat32, statistics);
  SetOutput(op, 2, DType::kFloat32, statistics);
}

void InferFusedLayerNorm(const Operation& op) {
  const Shape& x = op.input(0).shape;
  RequireFloat32s(op);
  if (x.has_rank() && x.rank() == 0) ThrowInvalid("the input is a scalar");
  const int64_t channels = x.has_rank() ? x.back() : kUnknownDim;
  RequireShape(op, fused::kNormScale, {channels});
  RequireShape(op, fused::kNormBias, {channels});
  RequireShape(op, fused::kNormResidual, x);
  SetOutput(op, 0, DType::kFloat32, x);
}

void RunLayerNorm(const Operation& op, Workspace /*workspace*/) {
  const TensorView& x = op.input(0);
  const int axis = NormalizeAxis(op.attrs->Int("axis", -1), x.rank());
  const int64_t size = DimProduct(x.shape, axis, x.rank());
  const bool centred = op.def->name != "RMSNormalization" && !op.attrs->Flag("rms");
  const auto broadcast = [&](int input, int64_t index) {
    if (!op.has_input(input)) return 0.0;
    return op.input(input).DoubleAt(BroadcastSource(op.input(input).shape, x.shape, index));
  };
  for (int64_t row = 0; row < DimProduct(x.shape, 0, axis); ++row) {
    const int64_t first = row * size;
    const auto read = [&](int64_t k) {
      if (!op.has_input(fused::kNormResidual)) return x.DoubleAt(first + k);
      return x.DoubleAt(first + k) + op.input(fused::kNormResidual).DoubleAt(first + k);
    };
    const Moments moments = MomentsOf(size, read, centred);
    const double inverse = moments.InverseDeviation(NormEpsilon(op));
    for (int64_t k = 0; k < size; ++k) {
      const double normal = (read(k) - moments.mean) * inverse;
      WriteOutput(op, 0, first + k, normal * broadcast(1, first + k) + broadcast(2, first + k));
    }
    WriteOutput(op, 1, row, moments.mean);
    WriteOutput(op, 2, row, inverse);
  }
}

// X's shape with 1 on each axis that MeanVarianceNormalization reduces.
Shape KeptAxes(const Operation& op) {
  constexpr int64_t kDefaultAxes[] = {0, 2, 3};
  Shape kept = op.input(0).shape;
  for (const int64_t axis : op.attrs->Has("axes") ? op.attrs->Ints("axes") : kDefaultAxes) {
    kept[NormalizeAxis(axis, kept.rank())] = 1;
  }
  return kept;
}

void InferMeanVarianceNorm(const Operation& op) {
  if (op.input(0).shape.has_rank()) KeptAxes(op);
  InferSameFloats(op);
}

void RunMeanVarianceNorm(const Operation& op, Workspace workspace) {
  const TensorView& x = op.input(0);
  const Shape kept = KeptAxes(op);
  const int64_t count = x.count();
  const std::span<Moments> sets = workspace.Take<Moments>(kept.element_count());
  const double share = static_cast<double>(sets.size()) / static_cast<double>(count);
  const auto set_of = [&](int64_t index) -> Moments& {
    return sets[BroadcastSource(kept, x.shape, index)];
  };
  std::fill(sets.begin(), sets.end(), Moments{});
  for (int64_t index = 0; index < count; ++index) set_of(index).mean += x.DoubleAt(index) * share;
  for (int64_t index = 0; index < count; ++index) {
    const double deviation = x.DoubleAt(index) - set_of(index).mean;
    set_of(index).variance += deviation * deviation * share;
  }
  for (int64_t index = 0; index < count; ++index) {
    const Moments& set = set_of(index);
    WriteOutput(op, 0, index, (x.DoubleAt(index) - set.mean) / (std::sqrt(set.variance) + 1e-9));
  }
}

void InferLrn(const Operation& op) {
  CountAttribute(op, "size", 0);
  if (op.input(0).shape.has_rank() && op.input(0).rank() < 2) ThrowInvalid("X has no channel axis");
  InferSameFloats(op);
}

void RunLrn(const Operation& op, Workspace /*workspace*/) {
  const TensorView& x = op.input(0);
  const ChannelPlanes planes(x.shape);
  const int64_t size = op.attrs->Int("size");
  const double alpha = op.attrs->Float("alpha", 1e-4F) / static_cast<double>(size);
  const double beta = op.attrs->Float("beta", 0.75F);
  const double bias = op.attrs->Float("bias", 1);
  const int64_t count = x.count();
  for (int64_t index = 0; index < count; ++index) {
    const int64_t channel = index / planes.positions % planes.channels;
    const int64_t last = std::min(size / 2, planes.channels - 1 - channel);
    double squares = 0;
    for (int64_t step = -std::min((size - 1) / 2, channel); step <= last; ++step) {
      const double neighbour = x.DoubleAt(index + step * planes.positions);
      squares += neighbour * neighbour;
    }
    WriteOutput(op, 0, index, x.DoubleAt(index) / std::pow(bias + alpha * squares, beta));
  }
}

std::optional<RowRange> LayerNormInputRows(const Operation& op, int input, RowRange rows) {
  if (input != fused::kNormX && input != fused::kNormResidual) return std::nullopt;
  return LeadingRows(op, input, rows, op.output(0).rank() - 1);
}

constexpr OpDef kNormalizationOps[] = {
    {.name = "BatchNormalization",
     .inputs = {5, 5},
     .outputs = {1, 5},
     .attributes = "epsilon momentum spatial training_mode",
     .infer = InferBatchNorm,
     .run = RunBatchNorm,
     .flops = NormFlops<2>},
    {.name = "InstanceNormalization",
     .inputs = {3, 3},
     .attributes = "epsilon",
     .infer = InferInstanceNorm,
     .run = RunGroupNorm,
     .flops = NormFlops<6>},
    {.name = "GroupNormalization",
     .since_opset = 18,
     .inputs = {3, 3},
     .attributes = "epsilon num_groups stash_type",
     .infer = InferGroupNorm,
     .run = RunGroupNorm,
     .flops = NormFlops<6>},
    // ONNX Runtime's optimiser writes this one into models of older opsets too.
    {.name = "LayerNormalization",
     .inputs = {2, 3},
     .outputs = {1, 3},
     .attributes = "axis epsilon stash_type",
     .infer = InferLayerNorm,
     .run = RunLayerNorm,
     .flops = NormFlops<8>},
    {.name = "RMSNormalization",
     .since_opset = 23,
     .inputs = {2, 2},
     .attributes = "axis epsilon stash_type",
     .infer = InferLayerNorm,
     .run = RunLayerNorm,
     .flops = NormFlops<4>},
    {.name = fused::kLayerNorm,
     .inputs = {2, 4},
     .attributes = "epsilon rms",
     .infer = InferFusedLayerNorm,
     .run = RunLayerNorm,
     .flops = NormFlops<8>,
     .input_rows = LayerNormInputRows},
    {.name = "MeanVarianceNormalization",
     .since_opset = 9,
     .attributes = "axes",
     .infer = InferMeanVarianceNorm,
     .run = RunMeanVarianceNorm,
     .workspace_bytes =
         [](const Operation& op) {
           return Workspace::BytesFor<Moments>(KeptAxes(op).element_count());
         },
     .flops = NormFlops<6>},
    {.name = "LRN",
     .attributes = "alpha beta bias size",
     .infer = InferLrn,
     .run = RunLrn,
     .flops = [](const Operation& op) { return NormFlops<2>(op) * op.attrs->Int("size"); }},
};

}  // namespace

Family<OpDef> NormalizationOps() { return kFamilyOf<kNormalizationOps>; }

}  // namespace lamina
