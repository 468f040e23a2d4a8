#include "kernels/opencl/launch.h"

#include <algorithm>
#include <limits>

namespace lamina::opencl {
namespace {

// A `layout` of common.cl. Kernels address weights by themselves, and ignore theirs.
cl_int4 LayoutArgument(const TensorView& tensor) {
  const PixelGrid grid = PixelGrid::Of(tensor.shape);
  const int64_t row_pixels = Image::Of(tensor).RowPixels(grid);
  return Int4(row_pixels, std::numeric_limits<cl_uint>::max() / row_pixels, grid.texels(),
              grid.channels);
}

class LaunchKernel final : public Kernel {
 public:
  explicit LaunchKernel(std::vector<Launch> launches)
      : launches_(std::move(launches)), built_(launches_.size()) {}

  void Run(const Operation& op, const RunContext& /*context*/) const override {
    Image& output = Image::Of(op.output(0));
    // Only shapes that come at run time can outgrow it.
    output.Reserve(PixelGrid::Of(op.output(0).shape));
    for (size_t index = 0; index < launches_.size(); ++index) {
      const Launch& launch = launches_[index];
      if (launch.width == 0 || launch.height == 0) continue;
      if (built_[index] == nullptr) {
        built_[index] =
            &output.queue().FindKernel(std::string(kCommonSource) + launch.source, launch.entry);
      }
      SetArguments(built_[index]->handle.get(), launch, op);
      output.queue().Launch(*built_[index], launch.width, launch.height);
    }
  }

 private:
  static void SetArguments(cl_kernel kernel, const Launch& launch, const Operation& op) {
    cl_uint position = 0;
    const auto set = [&](size_t size, const void* value) {
      CheckStatus(Cl().SetKernelArg(kernel, position++, size, value), "set a kernel's argument");
    };
    const auto set_image = [&](const TensorView& tensor) {
      cl_mem image = Image::Of(tensor).handle();
      set(sizeof(cl_mem), &image);
      const cl_int4 layout = LayoutArgument(tensor);
      set(sizeof(layout), &layout);
    };
    for (const int input : launch.inputs) set_image(op.input(op.has_input(input) ? input : 0));
    set_image(op.output(0));
    for (const cl_int4& value : launch.ints) set(sizeof(value), &value);
    for (const cl_float4& value : launch.floats) set(sizeof(value), &value);
  }

  std::vector<Launch> launches_;
  mutable std::vector<const BuiltKernel*> built_;  // On the first run, which brings the queue.
};

bool FitsTexture(const TensorView& tensor) {
  const Shape& shape = tensor.shape;
  return tensor.dtype == DType::kFloat32 && shape.has_rank() && shape.rank() <= 4 &&
         (shape.rank() == 0 || IsKnown(shape.back())) &&
         std::count(shape.begin(), shape.end(), 0) == 0;
}

}  // namespace

std::unique_ptr<Kernel> MakeLaunchKernel(std::vector<Launch> launches) {
  return std::make_unique<LaunchKernel>(std::move(launches));
}

cl_int4 Int4(int64_t x, int64_t y, int64_t z, int64_t w) {
  return {{static_cast<cl_int>(x), static_cast<cl_int>(y), static_cast<cl_int>(z),
           static_cast<cl_int>(w)}};
}

cl_int4 GridArgument(const Shape& shape) {
  const PixelGrid grid = PixelGrid::Of(shape);
  return Int4(grid.rows, grid.columns);
}

cl_float4 ActivationArgument(const Activation& activation) {
  return {{static_cast<float>(activation.kind), activation.alpha, activation.beta, 0}};
}

bool OperandsFitTextures(const Operation& op) {
  for (int index = 0; index < op.input_count(); ++index) {
    if (op.has_input(index) && !op.def->shape_inputs.Has(index) && !FitsTexture(op.input(index)))
      return false;
  }
  return op.output_count() == 1 && FitsTexture(op.output(0));
}

}  // namespace lamina::opencl
