#include <gmock/gmock-matchers.h>
#include <gtest/gtest.h>

#include "compiler/memory_testing.h"
#include "error_of.h"
#include "kernels/estimates.h"
#include "program/image_of.h"

namespace lamina {
namespace {

using namespace memory_testing;
using testing::HasSubstr;

// A variant of Y = X * W * S whose packing takes the scales S into the weights W. Its two versions
// store the products with opposite signs, so that neither can read the other's.
template <int kVersion>
class ScalingKernel final : public Kernel {
 public:
  static constexpr float kSign = kVersion == 1 ? 1 : -1;

  ScalingKernel(const Operation& /*op*/, const PrepareOptions& /*options*/) {}

  static void Pack(const Operation& op, int /*input*/, std::span<std::byte> packed,
                   Workspace /*scratch*/) {
    auto* products = reinterpret_cast<float*>(packed.data());
    for (size_t i = 0; i < packed.size() / sizeof(float); ++i) {
      products[i] = kSign * op.input(1).as<float>()[i] * op.input(2).as<float>()[i];
    }
  }

  void Run(const Operation& op, const RunContext& /*context*/) const override {
    for (int64_t i = 0; i < op.output(0).count(); ++i) {
      op.output(0).as<float>()[i] = kSign * op.input(0).as<float>()[i] * op.input(1).as<float>()[i];
    }
  }
};

template <int kVersion>
constexpr Variant ScalingVariant(bool retired) {
  return {.id = "test.scaling",
          .op = "test.Scale",
          .applies = [](const Operation&) { return true; },
          .estimate_ns = PerOutputNs<kVersion>,
          .packed_inputs = {1, 2},
          .packing_version = kVersion,
          .retired = retired,
          .packed_bytes = [](const Operation& op,
                             int input) { return input == 1 ? op.input(1).size_bytes() : 0; },
          .pack = ScalingKernel<kVersion>::Pack,
          .prepare = Prepare<ScalingKernel<kVersion>>};
}

constexpr OpDef kScaleOp[] = {
    {.name = "test.Scale", .inputs = {3, 3}, .infer = [](const Operation& op) {
       op.output(0) = {op.input(0).dtype, op.input(0).shape};
     }}};
constexpr Variant kEarlierRelease[] = {ScalingVariant<1>(false)};
constexpr Variant kLaterRelease[] = {ScalingVariant<1>(true), ScalingVariant<2>(false)};

std::shared_ptr<const Registry> RegistryWith(std::span<const Variant> variants) {
  auto registry = std::make_shared<Registry>();
  registry->Add(kScaleOp);
  registry->Add(variants);
  return registry;
}

std::string CompileScaling(std::span<const Variant> variants) {
  Network network;
  const std::vector<Value*> inputs = {network.Input({4096}), network.Weights({4096}),
                                      network.Weights({4096})};
  Value* y = network.Op("Sum", inputs);
  y->producer()->SetOp("test.Scale");
  y->producer()->def = kScaleOp;
  return ImageOf(network.Compile({y}, {.registry = RegistryWith(variants)}));
}

TEST(RegistryTest, ARetiredPackingLoadsButIsNeverChosen) {
  const std::string earlier = CompileScaling(kEarlierRelease);
  const std::string later = CompileScaling(kLaterRelease);
  const ProgramDef old_program = ReadProgram(CopyBytes(earlier), RegistryWith(kLaterRelease));
  const ProgramDef new_program = ReadProgram(CopyBytes(later), RegistryWith(kLaterRelease));
  EXPECT_EQ(old_program.calls[0].variant->packing_version, 1);
  EXPECT_EQ(new_program.calls[0].variant->packing_version, 2);
  EXPECT_EQ(RunTwice(old_program, ExecutorKind::kGraph), RunTwice(new_program, ExecutorKind::kVm));
  EXPECT_THAT(ErrorOf([&] { ReadProgram(CopyBytes(later), RegistryWith(kEarlierRelease)); }),
              HasSubstr("version 2 of the weight packing of 'test.scaling'"));
}

TEST(RegistryTest, APackingMayTakeInSeveralInputs) {
  const std::string image = CompileScaling(kLaterRelease);
  EXPECT_LT(image.size(), 4096 * sizeof(float) + 2048);
  const ProgramDef program = ReadProgram(CopyBytes(image), RegistryWith(kLaterRelease));
  Network network;
  const std::vector<Value*> inputs = {network.Input({4096}), network.Weights({4096}),
                                      network.Weights({4096})};
  const ProgramDef plain =
      network.Compile({network.Op("Mul", {network.Op("Mul", {inputs[0], inputs[1]}), inputs[2]})});
  EXPECT_LT(
      RelativeError(RunTwice(program, ExecutorKind::kGraph), RunTwice(plain, ExecutorKind::kGraph)),
      1e-6);
}

TEST(RegistryTest, ACutDownOneLimitsChoicesAndNamesWhatItLacks) {
  const auto without = [](std::string_view word) {
    return std::make_shared<const Registry>(BuiltInRegistry()->Filtered(
        [&](const OpDef& op) { return op.name != word; },
        [&](const Variant& variant) { return !variant.id.starts_with(word); }));
  };
  const std::string whole = ImageOf(CompileInvertedResiduals({}));
  EXPECT_THAT(ErrorOf([&] { ReadProgram(CopyBytes(whole), without("conv.depthwise")); }),
              HasSubstr("needs 'conv.depthwise', a kernel"));
  const std::string limited =
      ImageOf(CompileInvertedResiduals({.registry = without("conv.depthwise")}));
  EXPECT_NO_THROW(Verify(ReadProgram(CopyBytes(limited), without("conv.depthwise"))));
  EXPECT_THAT(ErrorOf([&] { CompileInvertedResiduals({.registry = without("lamina.Conv")}); }),
              HasSubstr("does not have the operator lamina.Conv"));
}

TEST(RegistryTest, RefusesRepeatsAndVariantsWithoutAnEstimate) {
  Registry registry = *RegistryWith(kEarlierRelease);
  EXPECT_THAT(ErrorOf([&] { registry.Add(kScaleOp); }), HasSubstr("already is an operator"));
  EXPECT_THAT(ErrorOf([&] { registry.Add(kLaterRelease); }), HasSubstr("already is a kernel"));
  const Variant unpriced[] = {{.id = "test.unpriced"}};
  EXPECT_THAT(ErrorOf([&] { registry.Add(unpriced); }), HasSubstr("has no estimate"));
}

}  // namespace
}  // namespace lamina
