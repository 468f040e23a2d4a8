#include "kernels/estimates.h"
#include "kernels/opencl/families.h"
#include "kernels/opencl/launch.h"
#include "ops/elementwise_program.h"
#include "ops/fused.h"

// Each chain gets a kernel of its own, since a GPU keeps values in registers only if they have
// fixed names. Shapes and parameters stay arguments, so that like chains share one build.
namespace lamina::opencl {
namespace {

std::string StepExpression(const ElementwiseStep& step, size_t index) {
  const std::string a = fmt::format("v{}", step.a);
  const std::string b = fmt::format("v{}", step.b);
  switch (step.kind) {
    case StepKind::kAdd:
      return a + " + " + b;
    case StepKind::kSub:
      return a + " - " + b;
    case StepKind::kMul:
      return a + " * " + b;
    case StepKind::kDiv:
      return a + " / " + b;
    case StepKind::kMin:
      return fmt::format("at_most({}, {})", a, b);
    case StepKind::kMax:
      return fmt::format("at_least({}, {})", a, b);
    case StepKind::kPRelu:
      return fmt::format("select({0}, {0} * {1}, {0} < 0.0f)", a, b);
    case StepKind::kActivate:
      return fmt::format("activate({}, activation{})", a, index);
    case StepKind::kNeg:
      return "-" + a;
    case StepKind::kAbs:
      return fmt::format("fabs({})", a);
    case StepKind::kSqrt:
      return fmt::format("sqrt({})", a);
    case StepKind::kReciprocal:
      return "1.0f / " + a;
    case StepKind::kExp:
      return fmt::format("exp({})", a);
    case StepKind::kLog:
      return fmt::format("log({})", a);
    case StepKind::kErf:
      break;
  }
  return fmt::format("erf({})", a);
}

constexpr std::string_view kChainTemplate = R"(
float4 load_broadcast(INPUT(x), int4 strides, int4 position, int texel) {{
  const int pixel = position.x * strides.x + position.y * strides.y + position.z * strides.z;
  const float4 value = load_pixel(TENSOR(x), pixel, x_layout.CHANNELS == 1 ? 0 : texel);
  return x_layout.CHANNELS == 1 ? value.xxxx : value;
}}
__kernel void chain({images}OUTPUT(y), int4 out, int4 dims{sizes}{activations}) {{
  const int texel = get_global_id(0) % y_layout.TEXELS;
  const int pixel = own_pixel(out, y_layout.TEXELS);
  if (pixel < 0) return;
  const int4 position = (int4)(pixel / dims.z / dims.y, pixel / dims.z % dims.y, pixel % dims.z, 0);
{body}  store(TENSOR(y), pixel, texel, v{result});
}}
)";

std::string ChainSource(const ElementwiseProgram& program, int input_count) {
  std::string images;
  std::string sizes;
  std::string activations;
  std::string body;
  int slot = 0;
  for (; slot < input_count; ++slot) {
    images += fmt::format("INPUT(x{}), ", slot);
    sizes += fmt::format(", int4 strides{}", slot);
    body += fmt::format(
        "  const float4 v{0} = load_broadcast(TENSOR(x{0}), strides{0}, position, texel);\n", slot);
  }
  for (size_t index = 0; index < program.steps().size(); ++index) {
    const ElementwiseStep& step = program.steps()[index];
    if (step.kind == StepKind::kActivate)
      activations += fmt::format(", float4 activation{}", index);
    body += fmt::format("  const float4 v{} = {};\n", slot++, StepExpression(step, index));
  }
  return fmt::format(fmt::runtime(kChainTemplate), fmt::arg("images", images),
                     fmt::arg("sizes", sizes), fmt::arg("activations", activations),
                     fmt::arg("body", body), fmt::arg("result", slot - 1));
}

// The three axes before the channels, once the shape is padded to rank 4.
Shape PixelAxes(const Shape& shape) {
  Shape padded = FilledShape(4 - shape.rank(), 1);
  for (const int64_t dim : shape) padded.push_back(dim);
  return SubShape(padded, 0, 3);
}

std::unique_ptr<Kernel> PrepareChain(const Operation& op, const PrepareOptions& /*options*/) {
  const ElementwiseProgram program = ElementwiseProgram::Read(*op.attrs, op.input_count());
  const Shape& output = op.output(0).shape;
  const Shape dims = PixelAxes(output);
  Launch launch{.source = ChainSource(program, op.input_count()),
                .entry = "chain",
                .ints = {GridArgument(output), Int4(dims[0], dims[1], dims[2])},
                .width = PixelGrid::Of(output).width(),
                .height = PixelGrid::Of(output).rows};
  for (int index = 0; index < op.input_count(); ++index) {
    const Shape axes = PixelAxes(op.input(index).shape);
    Shape strides = DenseStrides(axes);
    for (int axis = 0; axis < axes.rank(); ++axis) {
      if (axes[axis] == 1) strides[axis] = 0;
    }
    launch.inputs.push_back(index);
    launch.ints.push_back(Int4(strides[0], strides[1], strides[2]));
  }
  for (const ElementwiseStep& step : program.steps()) {
    if (step.kind == StepKind::kActivate)
      launch.floats.push_back(ActivationArgument(step.activation));
  }
  return MakeLaunchKernel({launch});
}

constexpr Variant kGpuElementwiseVariants[] = {
    {.id = "opencl.elementwise",
     .op = fused::kElementwise,
     .device = DeviceKind::kOpenCl,
     .applies = OperandsFitTextures,
     .estimate_ns = GpuNs,
     .prepare = PrepareChain},
};

}  // namespace

Family<Variant> ElementwiseVariants() { return kFamilyOf<kGpuElementwiseVariants>; }

}  // namespace lamina::opencl
