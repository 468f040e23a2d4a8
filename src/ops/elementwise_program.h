#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "ops/activation.h"
#include "ops/attributes.h"

namespace lamina {

// The values are stored in program files. Steps before kActivate read `a` and `b`; the rest, `a`.
enum class StepKind : uint8_t {
  kAdd = 0,
  kSub = 1,
  kMul = 2,
  kDiv = 3,
  kMin = 4,    // NaN passes through.
  kMax = 5,    // NaN passes through.
  kPRelu = 6,  // a < 0 ? a * b : a
  kActivate = 7,
  kNeg = 8,
  kAbs = 9,
  kSqrt = 10,
  kReciprocal = 11,
  kExp = 12,
  kLog = 13,
  kErf = 14,
};

struct ElementwiseStep {
  StepKind kind = StepKind::kAdd;
  int a = 0;
  int b = 0;
  Activation activation;  // For kActivate.

  bool is_binary() const { return kind < StepKind::kActivate; }
};

// What lamina.Elementwise computes. Operands name slots: the inputs come first, then the result of
// each earlier step. The last step's result is the output.
class ElementwiseProgram {
 public:
  // Small enough that a block of every slot stays in the first-level cache.
  static constexpr int kMaxInputs = 8;
  static constexpr int kMaxSteps = 16;

  // Throws unless every operand names an input or an earlier step.
  static ElementwiseProgram Read(const Attributes& attributes, int input_count);
  // Sets `steps` (kind, a, b and activation kind for each) and `parameters` (alpha and beta).
  void Write(Attributes& attributes) const;

  void Append(const ElementwiseStep& step);
  std::span<const ElementwiseStep> steps() const { return {steps_.data(), count_}; }

 private:
  std::array<ElementwiseStep, kMaxSteps> steps_;
  size_t count_ = 0;
};

}  // namespace lamina
