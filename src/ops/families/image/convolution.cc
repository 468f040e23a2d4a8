#include <algorithm>
#include <cmath>
#include <cstring>

#include "ops/activation.h"
#include "ops/families/families.h"
#include "ops/families/image/convolve.h"
#include "ops/families/math/layer_rules.h"
#include "ops/fused.h"

namespace lamina {
namespace {

using fused::kConvBias;
using fused::kConvInputScale;
using fused::kConvResidual;
using fused::kConvWeights;

// The ONNX and the fused operators differ in layout, and in inputs that the former cannot have.
ChannelOrder ConvOutputOrder(const Operation& op) {
  return op.def->name.starts_with("lamina.") ? ChannelOrder::kLast : ChannelOrder::kFirst;
}

ChannelOrder ConvInputOrder(const Operation& op) {
  return op.attrs->Flag("planar_input") ? ChannelOrder::kFirst : ConvOutputOrder(op);
}

Convolution ReadConv(const Operation& op) {
  const ImageShape x = ImageShape::Of(op.input(0).shape, ConvInputOrder(op));
  return Convolution::Read(*op.attrs, x, op.input(kConvWeights).shape);
}

Convolution ReadConvTranspose(const Operation& op) {
  const ImageShape x = ImageShape::Of(op.input(0).shape, ConvInputOrder(op));
  return Convolution::ReadTransposed(*op.attrs, x, op.input(kConvWeights).shape);
}

void DeclareConvOutput(const Operation& op, const Convolution& convolution) {
  RequireShape(op, kConvBias, {convolution.output_channels});
  SetOutput(op, 0, RequireFloats(op), convolution.output().ToShape(ConvOutputOrder(op)));
}

void DeclareFusedConvOutput(const Operation& op, const Convolution& convolution) {
  RequireFloat32s(op);
  RequireFusedWindow(convolution.window);
  Activation::Read(*op.attrs);
  DeclareConvOutput(op, convolution);
}

void InferFusedConv(const Operation& op) {
  const Convolution convolution = ReadConv(op);
  DeclareFusedConvOutput(op, convolution);
  RequireShape(op, kConvResidual, op.output(0).shape);
  const ImageShape scale{convolution.batch, convolution.input_channels,
                         FilledShape(convolution.window.rank, 1)};
  RequireShape(op, kConvInputScale, scale.ToShape(ChannelOrder::kLast));
}

void RunConv(const Operation& op, Workspace workspace) {
  const Convolution convolution = ReadConv(op);
  const ImageIndex x_index(op.input(0).shape, ConvInputOrder(op));
  const ImageIndex y_index(op.output(0).shape, ConvOutputOrder(op));
  const Activation activation = Activation::Read(*op.attrs);
  DispatchFloat(op.input(0).dtype, [&]<typename T>(T) {
    const auto read = [&](ImagePoint at) -> double {
      const T value = op.input(0).as<T>()[x_index(at)];
      if (!op.has_input(kConvInputScale)) return value;
      const T* scales = op.input(kConvInputScale).as<T>();
      return value * scales[at.image * convolution.input_channels + at.channel];
    };
    const auto write = [&](ImagePoint at, PatchSums sums) {
      double value = sums.products;
      if (op.has_input(kConvBias)) value += op.input(kConvBias).as<T>()[at.channel];
      if (op.has_input(kConvResidual)) value += op.input(kConvResidual).as<T>()[y_index(at)];
      op.output(0).as<T>()[y_index(at)] = static_cast<T>(activation.Apply(value));
    };
    Convolve(convolution, op.input(kConvWeights), workspace, read, write);
  });
}

int64_t ConvWorkspace(const Operation& op) { return ReadConv(op).workspace_bytes(); }
double ConvFlops(const Operation& op) { return ReadConv(op).flops(); }

// One channel of one image of a transposed convolution, without its bias.
template <typename T>
void ScatterChannel(const Operation& op, const Convolution& convolution, ImagePoint plane,
                    std::span<double> sums) {
  std::fill(sums.begin(), sums.end(), 0.0);
  if (op.input(0).count() == 0) return;
  const Window window = convolution.window.Reversed();
  const ImageIndex x_index(op.input(0).shape, ConvInputOrder(op));
  const int64_t taps = window.Count(&WindowAxis::kernel);
  const int64_t positions = window.Count(&WindowAxis::output);
  const int64_t group_inputs = convolution.input_channels / convolution.groups;
  const int64_t group_outputs = convolution.output_channels / convolution.groups;
  const int64_t first = plane.channel / group_outputs * group_inputs;
  const T* x = op.input(0).as<T>();
  const T* w = op.input(kConvWeights).as<T>() + plane.channel % group_outputs * taps;
  for (int64_t position = 0; position < positions; ++position) {
    window.ForEachTap(position, [&](int64_t tap, int64_t target) {
      double sum = 0;
      for (int64_t channel = first; channel < first + group_inputs; ++channel) {
        sum += double{x[x_index({plane.image, channel, position})]} *
               w[channel * group_outputs * taps + tap];
      }
      sums[target] += sum;
    });
  }
}

void RunConvTranspose(const Operation& op, Workspace workspace) {
  const Convolution convolution = ReadConvTranspose(op);
  const ImageIndex y_index(op.output(0).shape, ConvOutputOrder(op));
  const Activation activation = Activation::Read(*op.attrs);
  const int64_t positions = convolution.window.Count(&WindowAxis::output);
  const std::span<double> sums = workspace.Take<double>(positions);
  DispatchFloat(op.input(0).dtype, [&]<typename T>(T) {
    for (int64_t image = 0; image < convolution.batch; ++image) {
      for (int64_t channel = 0; channel < convolution.output_channels; ++channel) {
        ScatterChannel<T>(op, convolution, {image, channel}, sums);
        const double bias = op.has_input(kConvBias) ? op.input(kConvBias).as<T>()[channel] : 0;
        for (int64_t position = 0; position < positions; ++position) {
          op.output(0).as<T>()[y_index({image, channel, position})] =
              static_cast<T>(activation.Apply(sums[position] + bias));
        }
      }
    }
  });
}

int64_t ConvTransposeWorkspace(const Operation& op) {
  return Workspace::BytesFor<double>(ReadConvTranspose(op).window.Count(&WindowAxis::output));
}

double ConvTransposeFlops(const Operation& op) {
  const Convolution convolution = ReadConvTranspose(op);
  return 2.0 * convolution.batch * convolution.window.Count(&WindowAxis::input) *
         op.input(kConvWeights).count();
}

constexpr OpDef kConvolutionOps[] = {
    {.name = "Conv",
     .inputs = {2, 3},
     .attributes = "auto_pad dilations group kernel_shape pads strides",
     .infer = [](const Operation& op) { DeclareConvOutput(op, ReadConv(op)); },
     .run = RunConv,
     .workspace_bytes = ConvWorkspace,
     .flops = ConvFlops},
    {.name = fused::kConv,
     .inputs = {2, 5},
     .attributes = "auto_pad dilations group kernel_shape pads strides planar_input "
                   "activation activation_alpha activation_beta",
     .infer = InferFusedConv,
     .run = RunConv,
     .workspace_bytes = ConvWorkspace,
     .flops = ConvFlops,
     .input_rows = ConvInputRows,
     .row_pace = WindowRowPace},
    {.name = "ConvTranspose",
     .inputs = {2, 3},
     .attributes = "auto_pad dilations group kernel_shape output_padding output_shape pads strides",
     .infer = [](const Operation& op) { DeclareConvOutput(op, ReadConvTranspose(op)); },
     .run = RunConvTranspose,
     .workspace_bytes = ConvTransposeWorkspace,
     .flops = ConvTransposeFlops},
    {.name = fused::kConvTranspose,
     .inputs = {2, 3},
     .attributes = "auto_pad dilations group kernel_shape output_padding output_shape pads strides "
                   "activation activation_alpha activation_beta",
     .infer = [](const Operation& op) { DeclareFusedConvOutput(op, ReadConvTranspose(op)); },
     .run = RunConvTranspose,
     .workspace_bytes = ConvTransposeWorkspace,
     .flops = ConvTransposeFlops},
};

}  // namespace

Family<OpDef> ConvolutionOps() { return kFamilyOf<kConvolutionOps>; }

}  // namespace lamina
