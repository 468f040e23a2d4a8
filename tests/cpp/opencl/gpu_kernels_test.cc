#include <gtest/gtest.h>

#include <deque>
#include <set>

#include "base/memory.h"
#include "kernels/opencl/families.h"
#include "kernels/opencl/texels.h"
#include "kernels/opencl/transfer.h"
#include "kernels/variant_check.h"
#include "opencl/gpu_testing.h"
#include "ops/device.h"
#include "ops/elementwise_program.h"
#include "ops/fused.h"
#include "program/plan/textures.h"

namespace lamina {
namespace {

using Ints = std::vector<int64_t>;

// Runs cases on the GPU beside the reference kernel. Every tensor but the weights lies in a larger
// texture that is full of NaN, as it may after another tensor has used it, and many are folded.
class GpuKernels : public testing::Test {
 protected:
  void Check(const VariantCase& test) {
    const OpDef& def = GetOp(test.op);
    const Tensor expected = Evaluate(def, test.opset, test.attributes, test.inputs)[0];
    std::vector<TensorView> inputs;
    for (const Tensor& input : test.inputs) inputs.push_back(ViewOf(input));
    TensorView output{expected.dtype(), expected.shape()};
    const Operation op{&def, test.opset, &test.attributes, inputs, {&output, 1}, test.constants};
    const std::vector<const Variant*> variants =
        BuiltInRegistry()->Applicable(op, DeviceKind::kOpenCl);
    ASSERT_EQ(variants.size(), 1);
    checked_.insert(variants[0]->id);
    const std::unique_ptr<Kernel> kernel = variants[0]->prepare(op, {});

    images_.clear();
    for (int index = 0; index < op.input_count(); ++index) {
      if (!op.has_input(index) || def.shape_inputs.Has(index)) continue;
      inputs[index].data =
          Place(inputs[index], opencl::IsWeightsInput(test.op, index, test.constants.Has(index)));
    }
    output.data = StaleImage(output.shape);
    ThreadPool pool(1);
    kernel->Run(op, {pool});
    const Tensor actual = Tensor::Uninitialized(output.dtype, output.shape);
    opencl::Download(opencl::Image::Of(output),
                     AllocateBytes(opencl::StagingBytes(output.shape)).get(), ViewOf(actual));
    EXPECT_LE(RelativeError(ViewOf(actual), ViewOf(expected)), 1e-5)
        << variants[0]->id << " " << output.shape.ToString();
  }

  Attributes RandomWindow(const Ints& kernel) {
    Ints pads;
    for (int index = 0; index < 4; ++index) pads.push_back(random_.Int(0, kernel[index % 2] - 1));
    return {{"kernel_shape", kernel},
            {"pads", pads},
            {"strides", Ints{random_.Int(1, 3), random_.Int(1, 3)}},
            {"dilations", Ints{random_.Int(1, 2), random_.Int(1, 2)}}};
  }

  Tensor RandomImage(int64_t channels) {
    return random_.Floats({random_.Int(1, 2), random_.Int(5, 9), random_.Int(5, 11), channels});
  }

  // Gives a convolution or product its bias, residual and activation, each or not.
  void AddEpilogue(VariantCase& test) {
    const Shape output =
        Evaluate(GetOp(test.op), test.opset, test.attributes, test.inputs)[0].shape();
    test.inputs.push_back(random_.OneIn(2) ? random_.Floats({output.back()}) : Tensor());
    test.inputs.push_back(random_.OneIn(2) ? random_.Floats(output) : Tensor());
    random_.AnyActivation().Write(test.attributes);
  }

  CaseRandom random_{8};
  std::set<std::string_view> checked_;

 private:
  opencl::Image* StaleImage(const Shape& shape) {
    const opencl::PixelGrid grid = opencl::PixelGrid::Of(shape);
    opencl::Image& image = images_.emplace_back(queue_, DType::kFloat32);
    if (folding_.OneIn(3)) {
      image.Reserve(grid.width() + 5, grid.rows + 3);
    } else {
      const int64_t width = folding_.Int(grid.texels(), 3 * grid.width());
      image.Reserve(width, CeilDiv(grid.pixels(), width / grid.texels()) + folding_.Int(0, 1));
    }
    FillWithNan(image);
    return &image;
  }

  opencl::Image* Place(const TensorView& tensor, bool is_weights) {
    const TextureSpec spec = TextureSpecOf(tensor.shape, is_weights, false);
    const std::shared_ptr<std::byte> staging = AllocateBytes(spec.size_bytes());
    if (!is_weights) {
      opencl::Upload(tensor, staging.get(), *StaleImage(tensor.shape));
    } else {
      opencl::PackWeights(tensor, spec.dtype, staging.get());
      images_.emplace_back(queue_, spec.dtype)
          .Write(spec.extent.width, spec.extent.height, staging.get());
    }
    return &images_.back();
  }

  CaseRandom folding_{9};
  opencl::Queue queue_;
  std::deque<opencl::Image> images_;
};

TEST_F(GpuKernels, Convolutions) {
  for (int round = 0; round < 90; ++round) {
    const bool depthwise = round % 3 == 0;
    const int64_t groups = depthwise ? random_.Int(2, 11) : random_.Pick({1, 1, 1, 3});
    const auto group_channels = [&]() -> int64_t {
      if (depthwise) return 1;
      return groups > 1 ? 4 * random_.Int(1, 2) : random_.Int(1, 10);
    };
    const int64_t inputs = group_channels();
    const Ints kernel = round % 3 == 1 ? Ints{1, 1} : Ints{random_.Int(1, 3), random_.Int(1, 3)};
    VariantCase test{fused::kConv,
                     RandomWindow(kernel),
                     {RandomImage(groups * inputs),
                      random_.Floats({groups * group_channels(), inputs, kernel[0], kernel[1]})},
                     {fused::kConvWeights}};
    test.attributes.Set("group", groups);
    AddEpilogue(test);
    if (!depthwise && random_.OneIn(3)) {
      test.inputs.push_back(random_.Floats({test.inputs[0].shape()[0], 1, 1, groups * inputs}));
    }
    Check(test);
  }
  EXPECT_EQ(checked_.size(), 3);
}

TEST_F(GpuKernels, MatrixProducts) {
  for (int round = 0; round < 45; ++round) {
    const Shape a = random_.Dims(static_cast<int>(random_.Int(2, 4)), 1, 9);
    Shape b = SubShape(a, 0, round % 3 == 2 ? a.rank() - 2 : 0);
    const bool weights = round % 3 == 0;
    const int64_t columns = random_.Int(1, 10);
    b.push_back(weights ? columns : a.back());
    b.push_back(weights ? a.back() : columns);
    VariantCase test{fused::kMatMul,
                     {{"alpha", 0.5F}, {"transpose_b", int64_t{weights ? 1 : 0}}},
                     {random_.Floats(a), random_.Floats(b)}};
    if (weights) test.constants.Add(fused::kMatMulB);
    AddEpilogue(test);
    Check(test);
  }
}

TEST_F(GpuKernels, Pooling) {
  for (int round = 0; round < 40; ++round) {
    VariantCase test{round % 2 == 0 ? fused::kMaxPool : fused::kAveragePool,
                     RandomWindow({random_.Int(1, 3), random_.Int(1, 3)}),
                     {RandomImage(random_.Int(1, 9))}};
    test.attributes.Set("ceil_mode", random_.Int(0, 1));
    if (test.op == fused::kAveragePool) test.attributes.Set("count_include_pad", random_.Int(0, 1));
    Check(test);
  }
}

TEST_F(GpuKernels, EveryElementwiseStepWithBroadcasting) {
  ElementwiseProgram program;
  program.Append({StepKind::kAbs, 0});
  for (const StepKind kind :
       {StepKind::kSqrt, StepKind::kExp, StepKind::kReciprocal, StepKind::kLog, StepKind::kNeg,
        StepKind::kErf, StepKind::kAdd, StepKind::kMul, StepKind::kSub, StepKind::kDiv,
        StepKind::kMin, StepKind::kPRelu, StepKind::kMax, StepKind::kActivate}) {
    const auto count = static_cast<int>(program.steps().size());
    const Activation activation{ActivationKind::kTanh};
    program.Append({kind, 2 + count, kind == StepKind::kDiv ? 2 : count % 2, activation});
  }
  for (int round = 0; round < 30; ++round) {
    const Shape full = random_.Dims(static_cast<int>(random_.Int(0, 4)), 1, 7);
    VariantCase test{fused::kElementwise};
    program.Write(test.attributes);
    for (int input = 0; input < 3; ++input) {
      Shape shape = SubShape(full, static_cast<int>(random_.Int(0, full.rank() / 2)), full.rank());
      for (int axis = 0; axis < shape.rank(); ++axis) {
        if (random_.OneIn(3)) shape[axis] = 1;
      }
      test.inputs.push_back(random_.Floats(shape, input == 2 ? 1 : -2, 2));
    }
    Check(test);
  }
}

TEST_F(GpuKernels, ConcatenationMeanSoftmaxAndReshape) {
  for (int round = 0; round < 30; ++round) {
    Shape shape = random_.Dims(static_cast<int>(random_.Int(2, 4)), 1, 9);
    const Tensor x = random_.Floats(shape, -5, 5);
    const int last = shape.rank() - 1;
    Check({"Softmax", {}, {x}});
    Check({kRegroupOp, {{"shape", Ints{shape.element_count() / shape.back(), shape.back()}}}, {x}});
    Check({"ReduceMean",
           {{"keepdims", random_.Int(0, 1)}},
           {x, Int64List(last == 3 ? Ints{1, 2} : Ints{last - 1})},
           {1}});

    const auto axis = static_cast<int>(round % 2 == 0 ? last : random_.Int(0, last));
    VariantCase concat{"Concat", {{"axis", int64_t{axis}}}};
    for (int part = 0; part < 3; ++part) {
      shape[axis] = random_.Int(1, 9);
      concat.inputs.push_back(random_.Floats(shape));
    }
    Check(concat);
  }
  EXPECT_EQ(checked_.size(), 4);
}

}  // namespace
}  // namespace lamina
