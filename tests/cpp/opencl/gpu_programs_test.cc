#include <gtest/gtest.h>

#include <algorithm>
#include <set>

#include "compiler/compile.h"
#include "opencl/gpu_testing.h"
#include "opencl/networks.h"
#include "program/plan/plan_account.h"
#include "program/plan/textures.h"
#include "runtime/executor.h"

namespace lamina {
namespace {

using ModelMaker = FunctionRef<std::unique_ptr<Model>()>;

// Fills each texture with NaN just before a kernel writes a tensor into it.
class StaleTexelProbe final : public Probe {
 public:
  explicit StaleTexelProbe(const ProgramDef& program) : program_(program) {}

  void OnCall(const CallEvent& event, FunctionRef<void()> run) override {
    if (program_.tensors[program_.calls[event.call].outputs[0]].device != DeviceKind::kCpu) {
      FillWithNan(opencl::Image::Of(event.op->output(0)));
    }
    run();
  }

 private:
  const ProgramDef& program_;
};

// For activations: the texels allocated, over the most that are alive at once.
double TexturesOverLiveBound(const ProgramDef& program) {
  const TextureNeeds needs = FindTextureNeeds(program);
  const TexturePlan plan = TexturePlanOf(program, needs);
  std::vector<int64_t> alive(program.calls.size());
  std::set<int32_t> textures;
  for (size_t index = 0; index < needs.tensors.size(); ++index) {
    if (program.tensors[needs.tensors[index]].is_constant) continue;
    const TextureRequest& request = needs.requests[index];
    for (int64_t call = request.lower; call < request.upper; ++call) {
      alive[call] += request.spec.extent.area();
    }
    textures.insert(plan.assignment[index]);
  }
  double allocated = 0;
  for (const int32_t id : textures)
    allocated += static_cast<double>(plan.textures[id].extent.area());
  return allocated / static_cast<double>(*std::max_element(alive.begin(), alive.end()));
}

class GpuPrograms : public testing::Test {
 protected:
  void Load(ModelMaker make, CompileOptions options = {}) {
    cpu_ = MakeExecutor(Verify(Compile(make(), {.executor = ExecutorKind::kVm})), ExecutorKind::kVm,
                        pool_);
    options.device = DeviceKind::kOpenCl;
    const std::shared_ptr<const VerifiedProgram> program = Verify(Compile(make(), options));
    gpu_ = MakeExecutor(program, program->def().executor, pool_);
  }

  double ErrorOn(const Shape& shape) {
    const Tensor image = CaseRandom(2).Floats(shape);
    const TensorView input = ViewOf(image);
    StaleTexelProbe probe(program());
    cpu_->Run({&input, 1}, nullptr, {});
    gpu_->Run({&input, 1}, &probe, {});
    return RelativeError(gpu_->outputs()[0], cpu_->outputs()[0]);
  }

  const ProgramDef& program() const { return gpu_->program(); }

  // What caused each call of `op`.
  std::vector<std::string> Causes(std::string_view op) const {
    std::vector<std::string> causes;
    for (const Call& call : program().calls) {
      if (call.op == op) causes.push_back(call.provenance.cause);
    }
    return causes;
  }

  void ExpectAllOnTextures(ModelMaker make, int64_t size) {
    Load(make);
    EXPECT_LE(ErrorOn({1, 3, size, size}), 1e-4);
    for (const Call& call : program().calls) {
      const bool computes = !call.provenance.layers.empty() && !call.def->is_view;
      EXPECT_TRUE(!computes || call.variant->device == DeviceKind::kOpenCl) << call.provenance.name;
    }
    EXPECT_EQ(Causes("lamina.Upload"), std::vector<std::string>{"model input"});
    EXPECT_EQ(Causes("lamina.Download"), std::vector<std::string>{"model output"});
    EXPECT_EQ(gpu_->memory_use().texture_bytes,
              AccountMemory(program(), *program().plan).texture_bytes);
    EXPECT_LE(TexturesOverLiveBound(program()), 1.3);
  }

  ThreadPool pool_{1};
  std::unique_ptr<Executor> cpu_;
  std::unique_ptr<Executor> gpu_;
};

// The Sin in the middle has no GPU kernel.
std::unique_ptr<Model> SplitModel(const Shape& input) {
  NetworkBuilder net(input);
  Value* first = net.Conv(net.input(), 6, 3);
  Value* second = net.Conv(net.Add("Sin", {first}), 6, 3);
  return net.Finish(net.Conv(net.Add("Mul", {first, second}), 5, 1, 2));
}

TEST_F(GpuPrograms, ResNet18) {
  ExpectAllOnTextures([] { return NetworkBuilder::ResNet18(32); }, 32);
}
TEST_F(GpuPrograms, MobileNetV2) {
  ExpectAllOnTextures([] { return NetworkBuilder::MobileNetV2(40); }, 40);
}
TEST_F(GpuPrograms, SqueezeNet) {
  ExpectAllOnTextures([] { return NetworkBuilder::SqueezeNet(46); }, 46);
}

TEST_F(GpuPrograms, Float16StorageHalvesTheTextures) {
  const auto make = [] { return NetworkBuilder::SqueezeNet(46); };
  Load(make);
  const int64_t full_bytes = gpu_->memory_use().texture_bytes;
  Load(make, {.half_textures = true});
  EXPECT_EQ(gpu_->memory_use().texture_bytes, full_bytes / 2);
  EXPECT_LE(ErrorOn({1, 3, 46, 46}), 1e-2);
}

TEST_F(GpuPrograms, TexturesAreFoldedOnlyForReadersThatKnowHow) {
  const auto make = [] { return NetworkBuilder::SqueezeNet(46); };
  for (const ExecutorKind executor : {ExecutorKind::kGraph, ExecutorKind::kVm}) {
    Load(make, {.executor = executor});
    EXPECT_EQ(FormatVersionFor(program()), 2);
    EXPECT_LE(ErrorOn({1, 3, 46, 46}), 1e-4);
  }
  Load(make, {.newest_format = 1});
  EXPECT_EQ(FormatVersionFor(program()), 1);
  EXPECT_GT(TexturesOverLiveBound(program()), 1.3);
  EXPECT_LE(ErrorOn({1, 3, 46, 46}), 1e-4);
}

TEST_F(GpuPrograms, CopiesNameTheLayerThatNeedsThem) {
  for (const ExecutorKind executor : {ExecutorKind::kGraph, ExecutorKind::kVm}) {
    Load([] { return SplitModel({1, 3, 9, 7}); }, {.executor = executor});
    EXPECT_LE(ErrorOn({1, 3, 9, 7}), 1e-5);
    const std::string sine = "Sin1 runs on the CPU: no GPU kernel takes this Sin";
    EXPECT_EQ(Causes("lamina.Upload"), (std::vector<std::string>{"model input", sine}));
    EXPECT_EQ(Causes("lamina.Download"), (std::vector<std::string>{sine, "model output"}));
  }
}

TEST_F(GpuPrograms, TexturesGrowWithShapesThatComeAtRunTime) {
  Load([] { return SplitModel({kUnknownDim, 3, kUnknownDim, kUnknownDim}); });
  EXPECT_EQ(Causes("lamina.Upload").size(), 2);
  for (const Shape& shape : {Shape{1, 3, 4, 4}, Shape{2, 3, 11, 6}, Shape{1, 3, 3, 5}}) {
    EXPECT_LE(ErrorOn(shape), 1e-5);
  }
}

TEST_F(GpuPrograms, TensorsPastTheImageLimitsStayOnTheCpu) {
  Load([] { return NetworkBuilder::SqueezeNet(46); }, {.image_limits = {350, 250}});
  EXPECT_LE(ErrorOn({1, 3, 46, 46}), 1e-4);
  const std::vector<std::string> causes = Causes("lamina.Conv");
  EXPECT_NE(causes[0].find("needs a 368x23 texture, past the image limits of 350x250"),
            std::string::npos);
  EXPECT_EQ(causes[1], "");
  for (const Texture& texture : program().plan->textures) {
    EXPECT_TRUE(texture.width <= 350 && texture.height <= 250);
  }
}

TEST_F(GpuPrograms, TheVerifierRefusesAMisplacedTensorOrASmallTexture) {
  const ProgramDef good = Compile(SplitModel({1, 3, 9, 7}), {.device = DeviceKind::kOpenCl});
  ProgramDef small_texture = good;
  --small_texture.plan->textures[0].height;
  EXPECT_THROW(Verify(small_texture), Error);
  ProgramDef host_kernel = good;
  for (Call& call : host_kernel.calls) call.variant = &ReferenceVariant();
  EXPECT_THROW(Verify(host_kernel), Error);
}

}  // namespace
}  // namespace lamina
