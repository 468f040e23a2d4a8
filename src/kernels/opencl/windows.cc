#include "kernels/estimates.h"
#include "kernels/opencl/families.h"
#include "kernels/opencl/launch.h"
#include "ops/forms/window.h"
#include "ops/fused.h"

namespace lamina::opencl {
namespace {

constexpr int64_t kColumnsPerItem = 4;  // BLOCK in common.cl.

enum class ConvForm { kUnsupported, kDense, kPointwise, kDepthwise };

bool IsImageOperation(const Operation& op) {
  return OperandsFitTextures(op) && op.input(0).rank() == 4;
}

ConvForm FormOf(const Operation& op) {
  if (!IsImageOperation(op) || !op.constant_inputs.Has(fused::kConvWeights) ||
      op.attrs->Flag("planar_input")) {
    return ConvForm::kUnsupported;
  }
  const ImageWindow window = ReadImageWindow(op);
  if (window.groups > 1 && window.groups == window.input_channels &&
      window.groups == window.output_channels) {
    return op.has_input(fused::kConvInputScale) ? ConvForm::kUnsupported : ConvForm::kDepthwise;
  }
  // A texel cannot straddle two groups.
  const int64_t group_lanes = window.groups * kLanes;
  if (window.groups > 1 &&
      (window.input_channels % group_lanes != 0 || window.output_channels % group_lanes != 0)) {
    return ConvForm::kUnsupported;
  }
  return window.height.kernel == 1 && window.width.kernel == 1 ? ConvForm::kPointwise
                                                               : ConvForm::kDense;
}

cl_int4 WindowArgument(const WindowAxis& axis) {
  return Int4(axis.kernel, axis.stride, axis.dilation, axis.pad_begin);
}

std::unique_ptr<Kernel> PrepareConv(const Operation& op, const char* entry) {
  const ImageWindow window = ReadImageWindow(op);
  const PixelGrid output = PixelGrid::Of(op.output(0).shape);
  const auto has = [&op](int input) { return op.has_input(input) ? 1 : 0; };
  return MakeLaunchKernel({{
      .source = std::string(kConvSource),
      .entry = entry,
      .inputs = {fused::kConvX, fused::kConvWeights, fused::kConvBias, fused::kConvResidual,
                 fused::kConvInputScale},
      .ints = {Int4(output.rows, output.columns, window.width.input),
               Int4(window.height.input, window.height.output,
                    window.input_channels / window.groups, CeilDiv(output.texels(), window.groups)),
               WindowArgument(window.height), WindowArgument(window.width),
               Int4(has(fused::kConvBias), has(fused::kConvResidual), has(fused::kConvInputScale))},
      .floats = {ActivationArgument(Activation::Read(*op.attrs))},
      .width = CeilDiv(output.columns, kColumnsPerItem) * output.texels(),
      .height = output.rows,
  }});
}

std::unique_ptr<Kernel> PreparePool(const Operation& op, const PrepareOptions& /*options*/) {
  const ImageWindow window = ReadImageWindow(op);
  const PixelGrid output = PixelGrid::Of(op.output(0).shape);
  return MakeLaunchKernel({{
      .source = std::string(kPoolSource),
      .entry = "pool",
      .inputs = {0},
      .ints = {GridArgument(op.input(0).shape), GridArgument(op.output(0).shape),
               Int4(window.height.input, window.height.output, window.height.pad_end,
                    window.width.pad_end),
               WindowArgument(window.height), WindowArgument(window.width),
               Int4(op.def->name == fused::kMaxPool ? 1 : 0,
                    op.attrs->Flag("count_include_pad") ? 1 : 0)},
      .width = output.width(),
      .height = output.rows,
  }});
}

constexpr Variant kWindowVariants[] = {
    {.id = "opencl.conv",
     .op = fused::kConv,
     .device = DeviceKind::kOpenCl,
     .applies = [](const Operation& op) { return FormOf(op) == ConvForm::kDense; },
     .estimate_ns = GpuNs,
     .prepare = [](const Operation& op,
                   const PrepareOptions&) { return PrepareConv(op, "conv_dense"); }},
    {.id = "opencl.pointwise",
     .op = fused::kConv,
     .device = DeviceKind::kOpenCl,
     .applies = [](const Operation& op) { return FormOf(op) == ConvForm::kPointwise; },
     .estimate_ns = GpuNs,
     .prepare = [](const Operation& op,
                   const PrepareOptions&) { return PrepareConv(op, "conv_pointwise"); }},
    {.id = "opencl.depthwise",
     .op = fused::kConv,
     .device = DeviceKind::kOpenCl,
     .applies = [](const Operation& op) { return FormOf(op) == ConvForm::kDepthwise; },
     .estimate_ns = GpuNs,
     .prepare = [](const Operation& op,
                   const PrepareOptions&) { return PrepareConv(op, "conv_depthwise"); }},
    {.id = "opencl.max_pool",
     .op = fused::kMaxPool,
     .device = DeviceKind::kOpenCl,
     .applies = IsImageOperation,
     .estimate_ns = GpuNs,
     .prepare = PreparePool},
    {.id = "opencl.average_pool",
     .op = fused::kAveragePool,
     .device = DeviceKind::kOpenCl,
     .applies = IsImageOperation,
     .estimate_ns = GpuNs,
     .prepare = PreparePool},
};

}  // namespace

Family<Variant> WindowVariants() { return kFamilyOf<kWindowVariants>; }

bool IsWeightsInput(std::string_view op, int input, bool is_constant) {
  return is_constant && ((op == fused::kConv && input == fused::kConvWeights) ||
                         (op == fused::kMatMul && input == fused::kMatMulB));
}

}  // namespace lamina::opencl
