#include <gtest/gtest.h>

#include <cmath>
#include <functional>
#include <limits>
#include <vector>

#include "kernels/cpu/simd/activate.h"

namespace lamina::cpu {
namespace {

// Dense near zero and sparse far out, with a length that is no multiple of any vector.
std::vector<float> MathSamples() {
  std::vector<float> samples = {
      0,      std::numeric_limits<float>::quiet_NaN(), 88.7f, -87.3f, 1e30f,
      -1e30f, std::numeric_limits<float>::infinity()};
  samples.insert(samples.end(), {-std::numeric_limits<float>::infinity(), 1e-42f, -1e-42f});
  for (int step = -4000; step < 4000; ++step) samples.push_back(step * 0.00251f);
  for (float x = 1e-20f; x < 300; x *= 1.05f) samples.insert(samples.end(), {x, -x});
  return samples;
}

struct MathBound {
  double relative = 0;
  double absolute = 1e-37;  // Scaled by max(1, |x|), up to 10.
};

void ExpectWithinBound(const std::vector<float>& in, const std::vector<float>& out,
                       const std::function<double(double)>& exact, MathBound bound) {
  for (size_t i = 0; i < in.size(); ++i) {
    const double expected = exact(in[i]);
    if (std::isnan(expected)) {
      ASSERT_TRUE(std::isnan(out[i])) << "at " << in[i];
    } else if (std::abs(expected) > std::numeric_limits<float>::max()) {
      ASSERT_TRUE(std::isinf(out[i])) << "at " << in[i];
    } else {
      const double allowed = bound.relative * std::abs(expected) +
                             bound.absolute * std::clamp(std::abs(in[i]), 1.0f, 10.0f);
      ASSERT_NEAR(out[i], expected, allowed) << "at " << in[i];
    }
  }
}

TEST(VectorMath, ExpAndErfStayWithinTheirBounds) {
  const std::vector<float> in = MathSamples();
  std::vector<float> out(in.size());
  for (const Target isa : HostIsas()) {
    SCOPED_TRACE(TargetName(isa));
    SelectActivateRoutines(isa).exp(in.data(), out.data(), std::ssize(in));
    ExpectWithinBound(in, out, [](double x) { return std::exp(x); }, {.relative = 2e-7});
    SelectActivateRoutines(isa).erf(in.data(), out.data(), std::ssize(in));
    ExpectWithinBound(in, out, [](double x) { return std::erf(x); }, {.relative = 4e-7});
  }
}

TEST(VectorMath, ActivationsStayWithinTheirBounds) {
  const std::pair<Activation, MathBound> cases[] = {
      {{ActivationKind::kNone}, {}},
      {{ActivationKind::kClip, 0, 6}, {}},
      {{ActivationKind::kLeakyRelu, 0.1f}, {.relative = 1e-7}},
      {{ActivationKind::kSigmoid}, {.relative = 1e-5}},
      {{ActivationKind::kSigmoid}, {.absolute = 2e-7}},
      {{ActivationKind::kSilu}, {.relative = 1e-5, .absolute = 1e-36}},
      {{ActivationKind::kHardSigmoid, 0.2f, 0.5f}, {.absolute = 1e-7}},
      {{ActivationKind::kHardSwish, 0.2f, 0.5f}, {.absolute = 2e-7}},
      {{ActivationKind::kGelu}, {.absolute = 3e-7}},
      {{ActivationKind::kGeluTanh}, {.absolute = 3e-7}},
      {{ActivationKind::kTanh}, {.relative = 4e-7}},
  };
  const std::vector<float> in = MathSamples();
  std::vector<float> out(in.size());
  for (const Target isa : HostIsas()) {
    for (const auto& test : cases) {
      SCOPED_TRACE(testing::Message() << TargetName(isa) << " " << int(test.first.kind));
      SelectActivateRoutines(isa).activate(test.first, in.data(), out.data(), std::ssize(in), 1, 0);
      const auto exact = [&](double x) { return test.first.Apply(x); };
      ExpectWithinBound(in, out, exact, test.second);
    }
  }
}

}  // namespace
}  // namespace lamina::cpu
