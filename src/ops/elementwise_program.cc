#include "ops/elementwise_program.h"

#include "base/error.h"

namespace lamina {
namespace {

constexpr size_t kCodesPerStep = 4;
constexpr size_t kParametersPerStep = 2;

}  // namespace

ElementwiseProgram ElementwiseProgram::Read(const Attributes& attributes, int input_count) {
  const std::span<const int64_t> codes = attributes.Ints("steps");
  const std::span<const float> parameters = attributes.Floats("parameters");
  const size_t count = codes.size() / kCodesPerStep;
  if (count == 0 || codes.size() != count * kCodesPerStep ||
      parameters.size() != count * kParametersPerStep || input_count > kMaxInputs) {
    ThrowInvalid("the list of elementwise steps is malformed");
  }
  ElementwiseProgram program;
  for (size_t index = 0; index < count; ++index) {
    const std::span<const int64_t> code = codes.subspan(index * kCodesPerStep);
    const std::span<const float> parameter = parameters.subspan(index * kParametersPerStep);
    const int64_t slots = input_count + static_cast<int64_t>(index);
    if (code[0] < 0 || code[0] > static_cast<int64_t>(StepKind::kErf) || code[1] < 0 ||
        code[1] >= slots || code[2] < 0 || code[2] >= slots) {
      ThrowInvalid("elementwise step {} is malformed", index);
    }
    program.Append({static_cast<StepKind>(code[0]), static_cast<int>(code[1]),
                    static_cast<int>(code[2]),
                    Activation::FromCode(code[3], parameter[0], parameter[1])});
  }
  return program;
}

void ElementwiseProgram::Write(Attributes& attributes) const {
  std::vector<int64_t> codes;
  std::vector<float> parameters;
  for (const ElementwiseStep& step : steps()) {
    codes.insert(codes.end(), {static_cast<int64_t>(step.kind), step.a, step.b,
                               static_cast<int64_t>(step.activation.kind)});
    parameters.insert(parameters.end(), {step.activation.alpha, step.activation.beta});
  }
  attributes.Set("steps", std::move(codes));
  attributes.Set("parameters", std::move(parameters));
}

void ElementwiseProgram::Append(const ElementwiseStep& step) {
  if (count_ == kMaxSteps) ThrowOverLimit("an elementwise chain has over {} steps", kMaxSteps);
  steps_[count_++] = step;
}

}  // namespace lamina
