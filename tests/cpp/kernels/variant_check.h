#pragma once

#include <string_view>
#include <vector>

#include "kernels/registry.h"
#include "ops/activation.h"

namespace lamina {

// Seeded test data that is the same with every standard library.
class CaseRandom {
 public:
  explicit CaseRandom(uint64_t seed) : state_(seed) {}

  int64_t Int(int64_t low, int64_t high);  // Both ends included.
  bool OneIn(int64_t count) { return Int(1, count) == 1; }
  template <typename T>
  T Pick(std::initializer_list<T> choices) {
    return choices.begin()[Int(0, std::ssize(choices) - 1)];
  }

  Shape Dims(int rank, int64_t low, int64_t high);
  std::vector<int64_t> Permutation(int size);
  Tensor Floats(const Shape& shape, float low = -1, float high = 1);
  Tensor Integers(DType dtype, const Shape& shape, int64_t low, int64_t high);  // Of any type.
  Activation AnyActivation();

 private:
  uint64_t Next();

  uint64_t state_;
};

Tensor Int64List(const std::vector<int64_t>& values);
Tensor FloatList(const std::vector<float>& values);

struct VariantTolerance {
  std::string_view variant;
  double tolerance = 0;
};

struct VariantCase {
  std::string_view op;
  Attributes attributes;
  std::vector<Tensor> inputs;  // An undefined tensor is an omitted input.
  InputSet constants;
  int output_count = 1;
  int opset = kNewestOpset;

  // The largest error allowed: for floats, as a share of the largest finite expected value; for
  // integers, in steps. NaNs and infinities must match.
  double tolerance = 1e-5;
  std::vector<VariantTolerance> variant_tolerances;  // Replace `tolerance` for these variants.

  // Also demands a variant that applies when only the ranks of the variable inputs are known.
  bool needs_dynamic_variant = false;
  // Checks the variants that round to 16 bits, in place of the others.
  bool rounds = false;
};

// Checks every tuned CPU variant that applies against the reference kernel: on each instruction
// set that the host has, with 1 and 3 threads, with a seeded value for each of its parameters, and
// by row ranges, with pitches and in place where the variant declares them. Operands lie against
// inaccessible pages, and workspace starts as NaN. Fails the current test if no variant applies.
// Returns the ids of those that it ran.
//
// A run of all tests also fails if some CPU variant was never checked.
std::vector<std::string_view> CheckVariants(const VariantCase& test);

}  // namespace lamina
