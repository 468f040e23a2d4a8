#include "ops/families/image/convolve.h"

#include <algorithm>
#include <numeric>

#include "base/stop_signal.h"
#include "ops/families/math/layer_rules.h"
#include "ops/fused.h"

namespace lamina {
namespace {

int64_t ReadGroups(const Attributes& attributes, int64_t divided_channels) {
  const int64_t groups = attributes.Int("group", 1);
  if (groups < 1) ThrowInvalid("group is {}, and must be at least 1", groups);
  if (IsKnown(divided_channels) && divided_channels % groups != 0) {
    ThrowInvalid("{} channels do not divide into {} groups", divided_channels, groups);
  }
  return groups;
}

Shape KernelSizes(const Attributes& attributes, const ImageShape& x, const ImageShape& weights) {
  const Shape declared(attributes.Ints("kernel_shape"));
  if (declared.rank() == 0) {
    return weights.spatial.has_rank() ? weights.spatial
                                      : FilledShape(x.spatial.rank(), kUnknownDim);
  }
  if (!declared.is_static() || !MayBeEqual(declared, weights.spatial)) {
    ThrowInvalid("kernel_shape is {}, but the weights' kernel is {}", declared.ToString(),
                 weights.spatial.ToString());
  }
  return declared;
}

template <typename T>
double PatchDot(std::span<const double> patch, const T* weights) {
  // Separate sums keep the processor busy, which matters when whole networks are compared.
  std::array<double, 4> sums{};
  size_t index = 0;
  for (; index + 4 <= patch.size(); index += 4) {
    sums[0] += patch[index] * weights[index];
    sums[1] += patch[index + 1] * weights[index + 1];
    sums[2] += patch[index + 2] * weights[index + 2];
    sums[3] += patch[index + 3] * weights[index + 3];
  }
  for (; index < patch.size(); ++index) sums[0] += patch[index] * weights[index];
  return sums[0] + sums[1] + sums[2] + sums[3];
}

}  // namespace

Convolution Convolution::Read(const Attributes& attributes, const ImageShape& x, const Shape& w) {
  const ImageShape weights = ImageShape::Of(w, ChannelOrder::kFirst);
  Convolution result{.batch = x.batch, .output_channels = weights.batch};
  result.groups = ReadGroups(attributes, weights.batch);
  result.input_channels =
      MergeDims(x.channels, MulDims(weights.channels, result.groups), "the number of channels");
  const Shape kernel = KernelSizes(attributes, x, weights);
  if (kernel.rank() > 0) result.window = ReadWindow(attributes, x.spatial, kernel);
  for (const WindowAxis& axis : result.window.axes) {
    if (axis.output == 0 && axis.input > 0) {
      ThrowInvalid("the kernel, {}, does not fit in the padded input, {}", kernel.ToString(),
                   x.spatial.ToString());
    }
  }
  return result;
}

Convolution Convolution::ReadTransposed(const Attributes& attributes, const ImageShape& x,
                                        const Shape& w) {
  const ImageShape weights = ImageShape::Of(w, ChannelOrder::kFirst);
  Convolution result{.batch = x.batch};
  result.input_channels = MergeDims(x.channels, weights.batch, "the number of channels");
  result.groups = ReadGroups(attributes, result.input_channels);
  result.output_channels = MulDims(weights.channels, result.groups);
  const Shape kernel = KernelSizes(attributes, x, weights);
  if (kernel.rank() > 0) result.window = ReadTransposedWindow(attributes, x.spatial, kernel);
  return result;
}

void RequireFusedWindow(const Window& window) {
  if (window.rank < 1 || window.rank > 2 || !window.Sizes(&WindowAxis::kernel).is_static()) {
    ThrowInvalid("it needs a kernel of known size, with one or two spatial axes");
  }
}

std::optional<RowRange> ConvInputRows(const Operation& op, int input, RowRange rows) {
  return input == fused::kConvResidual ? rows : WindowInputRows(op, input, rows);
}

void ConvolvePatches(const Convolution& convolution, const TensorView& weights, Workspace workspace,
                     PatchReader read, SumsWriter write) {
  const int64_t depth = convolution.depth();
  const int64_t positions = convolution.window.Count(&WindowAxis::output);
  const int64_t group_inputs = convolution.input_channels / convolution.groups;
  const int64_t group_outputs = convolution.output_channels / convolution.groups;
  const std::span<double> patch = workspace.Take<double>(depth);
  DispatchAmong<float, double, int8_t, uint8_t>(weights.dtype, [&]<typename T>(T) {
    for (int64_t image = 0; image < convolution.batch; ++image) {
      for (int64_t group = 0; group < convolution.groups; ++group) {
        for (int64_t position = 0; position < positions; ++position) {
          PollStop(depth * group_outputs);
          read({image, group * group_inputs, position}, patch);
          const double inputs = std::accumulate(patch.begin(), patch.end(), 0.0);
          for (int64_t filter = 0; filter < group_outputs; ++filter) {
            const int64_t channel = group * group_outputs + filter;
            write({image, channel, position},
                  {PatchDot<T>(patch, weights.as<T>() + channel * depth), inputs});
          }
        }
      }
    }
  });
}

void Convolve(const Convolution& convolution, const TensorView& weights, Workspace workspace,
              FunctionRef<double(ImagePoint)> input, SumsWriter write) {
  const int64_t taps = convolution.window.Count(&WindowAxis::kernel);
  const int64_t channels = convolution.input_channels / convolution.groups;
  const auto read = [&](ImagePoint first, std::span<double> patch) {
    if (patch.empty()) return;
    std::fill(patch.begin(), patch.end(), 0.0);
    convolution.window.ForEachTap(first.position, [&](int64_t tap, int64_t position) {
      for (int64_t channel = 0; channel < channels; ++channel) {
        patch[channel * taps + tap] = input({first.image, first.channel + channel, position});
      }
    });
  };
  ConvolvePatches(convolution, weights, workspace, read, write);
}

}  // namespace lamina
