#include <algorithm>

#include "kernels/estimates.h"
#include "kernels/opencl/families.h"
#include "kernels/opencl/launch.h"
#include "ops/device.h"
#include "ops/geometry.h"

namespace lamina::opencl {
namespace {

// OpenCL promises a kernel eight images to read, even in its embedded profile.
constexpr int kMostConcatInputs = 8;

int64_t PixelCount(const TensorView& tensor) {
  return tensor.count() / PixelGrid::Of(tensor.shape).channels;
}

// Over the axes between some leading ones and the channels, as global pooling is.
bool MeanApplies(const Operation& op) {
  const std::optional<AxisMask> reduced =
      OperandsFitTextures(op) ? ReadReducedAxes(op) : std::nullopt;
  const int last = op.input(0).rank() - 1;
  return reduced && last >= 1 && !(*reduced)[last] &&
         std::is_sorted(reduced->begin(), reduced->begin() + last);
}

std::unique_ptr<Kernel> PrepareMean(const Operation& op, const PrepareOptions& /*options*/) {
  const int64_t runs = PixelCount(op.output(0));
  return MakeLaunchKernel({{
      .source = std::string(kPixelsSource),
      .entry = "mean_of_pixels",
      .inputs = {0},
      .ints = {Int4(PixelCount(op.input(0)) / runs, runs)},
      .width = PixelGrid::Of(op.output(0).shape).texels(),
      .height = runs,
  }});
}

bool SoftmaxApplies(const Operation& op) {
  const int64_t axis = op.attrs->Int("axis", op.opset < 13 ? 1 : -1);
  return OperandsFitTextures(op) && (axis == -1 || axis == op.input(0).rank() - 1);
}

std::unique_ptr<Kernel> PrepareSoftmax(const Operation& op, const PrepareOptions& /*options*/) {
  const PixelGrid grid = PixelGrid::Of(op.input(0).shape);
  return MakeLaunchKernel({{
      .source = std::string(kPixelsSource),
      .entry = "softmax_of_channels",
      .inputs = {0},
      .ints = {GridArgument(op.input(0).shape)},
      .width = grid.columns,
      .height = grid.rows,
  }});
}

Launch CopyPixels(const Operation& op, int input, int64_t run, int64_t stride, int64_t start) {
  const PixelGrid grid = PixelGrid::Of(op.input(input).shape);
  return {.source = std::string(kPixelsSource),
          .entry = "copy_pixels",
          .inputs = {input},
          .ints = {GridArgument(op.input(input).shape), Int4(run, stride, start)},
          .width = grid.width(),
          .height = grid.rows};
}

bool RegroupApplies(const Operation& op) {
  return OperandsFitTextures(op) &&
         PixelGrid::Of(op.input(0).shape).channels == PixelGrid::Of(op.output(0).shape).channels;
}

std::unique_ptr<Kernel> PrepareRegroup(const Operation& op, const PrepareOptions& /*options*/) {
  return MakeLaunchKernel({CopyPixels(op, 0, 1, 1, 0)});
}

bool JoinsChannels(const Operation& op) {
  const int rank = op.output(0).rank();
  return NormalizeAxis(op.attrs->Int("axis"), rank) == rank - 1;
}

bool ConcatApplies(const Operation& op) {
  return OperandsFitTextures(op) && (!JoinsChannels(op) || op.input_count() <= kMostConcatInputs);
}

// An output texel may draw on several inputs, so one kernel reads them all. Each part is shifted to
// its first channel, and is zero outside its own.
constexpr std::string_view kJoinTemplate = R"(
float4 load_part(INPUT(x), int first_channel, int pixel, int texel) {{
  const int channel = texel * 4 - first_channel;
  const int first = channel >> 2;
  if (first < -1 || first >= x_layout.TEXELS) return 0.0f;
  const int2 start = locate(x_layout, pixel);
  const float4 low = load(x, first >= 0 ? start.x + first : -1, start.y);
  if ((channel & 3) == 0) return low;
  const float4 high = load(x, first + 1 < x_layout.TEXELS ? start.x + first + 1 : -1, start.y);
  return shuffle2(low, high, (uint4)(0, 1, 2, 3) + (uint)(channel & 3));
}}
__kernel void join({}OUTPUT(y), int4 out{}) {{
  const int texel = get_global_id(0) % y_layout.TEXELS;
  const int pixel = own_pixel(out, y_layout.TEXELS);
  if (pixel >= 0) store(TENSOR(y), pixel, texel, {});
}}
)";

Launch JoinChannels(const Operation& op) {
  const PixelGrid output = PixelGrid::Of(op.output(0).shape);
  Launch launch{.entry = "join",
                .ints = {GridArgument(op.output(0).shape)},
                .width = output.width(),
                .height = output.rows};
  std::string images;
  std::string parts;
  std::vector<std::string> terms;
  int64_t first_channel = 0;
  for (int index = 0; index < op.input_count(); ++index) {
    images += fmt::format("INPUT(x{}), ", index);
    parts += fmt::format(", int4 part{}", index);
    terms.push_back(fmt::format("load_part(TENSOR(x{0}), part{0}.x, pixel, texel)", index));
    launch.inputs.push_back(index);
    launch.ints.push_back(Int4(first_channel));
    first_channel += PixelGrid::Of(op.input(index).shape).channels;
  }
  launch.source = fmt::format(kJoinTemplate, images, parts, Join(terms, " + "));
  return launch;
}

std::unique_ptr<Kernel> PrepareConcat(const Operation& op, const PrepareOptions& /*options*/) {
  if (JoinsChannels(op)) return MakeLaunchKernel({JoinChannels(op)});
  const Shape& output = op.output(0).shape;
  const int axis = NormalizeAxis(op.attrs->Int("axis"), output.rank());
  const int64_t stride = DimProduct(output, axis, output.rank() - 1);
  std::vector<Launch> launches;
  int64_t start = 0;
  for (int index = 0; index < op.input_count(); ++index) {
    const int64_t run = DimProduct(op.input(index).shape, axis, output.rank() - 1);
    launches.push_back(CopyPixels(op, index, run, stride, start));
    start += run;
  }
  return MakeLaunchKernel(std::move(launches));
}

constexpr Variant kPixelVariants[] = {
    {.id = "opencl.mean",
     .op = "ReduceMean",
     .device = DeviceKind::kOpenCl,
     .applies = MeanApplies,
     .estimate_ns = GpuNs,
     .prepare = PrepareMean},
    {.id = "opencl.softmax",
     .op = "Softmax",
     .device = DeviceKind::kOpenCl,
     .applies = SoftmaxApplies,
     .estimate_ns = GpuNs,
     .prepare = PrepareSoftmax},
    {.id = "opencl.concat",
     .op = "Concat",
     .device = DeviceKind::kOpenCl,
     .applies = ConcatApplies,
     .estimate_ns = GpuNs,
     .prepare = PrepareConcat},
    {.id = "opencl.reshape",
     .op = kRegroupOp,
     .device = DeviceKind::kOpenCl,
     .applies = RegroupApplies,
     .estimate_ns = GpuNs,
     .prepare = PrepareRegroup},
};

}  // namespace

Family<Variant> PixelVariants() { return kFamilyOf<kPixelVariants>; }

}  // namespace lamina::opencl
