// The operators that draw random numbers. Each number is a hash of the seed, the operation's Draw
// and its own position, so kernels hold no state and give the same on any executor or machine.
#include <algorithm>
#include <bit>
#include <cmath>
#include <optional>
#include <utility>

#include "ops/families/families.h"
#include "ops/families/math/layer_rules.h"

namespace lamina {
namespace {

// Steele, Lea and Flood's SplitMix64, which can start anywhere in its sequence.
class RandomNumbers {
 public:
  explicit RandomNumbers(const Operation& op) {
    const AttributeValue* seed = op.attrs->Find("seed");
    if (seed == nullptr) {
      for (const char letter : op.draw.layer) Absorb(static_cast<uint8_t>(letter));
    } else if (const auto* whole = std::get_if<int64_t>(seed)) {
      Absorb(*whole);
    } else {
      Absorb(std::bit_cast<uint32_t>(op.attrs->Float("seed")));
    }
    Absorb(op.draw.run);
    Absorb(op.draw.use);
  }

  // From 0 up to, but not including, 1.
  double Uniform() { return static_cast<double>(Next() >> 11) * 0x1p-53; }

  // Marsaglia's polar method gives two at a time.
  double Normal() {
    if (spare_) return *std::exchange(spare_, std::nullopt);
    while (true) {
      const double x = 2 * Uniform() - 1;
      const double y = 2 * Uniform() - 1;
      const double square = x * x + y * y;
      if (square >= 1 || square == 0) continue;
      const double factor = std::sqrt(-2 * std::log(square) / square);
      spare_ = y * factor;
      return x * factor;
    }
  }

 private:
  void Absorb(uint64_t word) {
    state_ ^= word;
    state_ = Next();
  }

  uint64_t Next() {
    uint64_t bits = state_ += 0x9E3779B97F4A7C15;
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
    return bits ^ (bits >> 31);
  }

  uint64_t state_ = 0;
  std::optional<double> spare_;
};

DType DrawnType(const Operation& op, DType fallback, TypeSet allowed) {
  const DType dtype = op.attrs->Has("dtype") ? DTypeFromOnnx(op.attrs->Int("dtype")) : fallback;
  if (!allowed.Has(dtype)) ThrowInvalid("it cannot give {}", DTypeName(dtype));
  return dtype;
}

void InferDrawnShape(const Operation& op) {
  if (!op.attrs->Has("shape")) ThrowInvalid("the attribute 'shape' is missing");
  const Shape shape(op.attrs->Ints("shape"));
  if (!shape.is_static()) ThrowInvalid("shape has a negative size");
  SetOutput(op, 0, DrawnType(op, DType::kFloat32, kFloatTypes), shape);
}

void InferDrawnLike(const Operation& op) {
  SetOutput(op, 0, DrawnType(op, op.input(0).dtype, kFloatTypes), op.input(0).shape);
}

void RunNormal(const Operation& op, Workspace /*workspace*/) {
  RandomNumbers random(op);
  const double mean = op.attrs->Float("mean", 0);
  const double scale = op.attrs->Float("scale", 1);
  const int64_t count = op.output(0).count();
  for (int64_t index = 0; index < count; ++index) {
    WriteOutput(op, 0, index, mean + scale * random.Normal());
  }
}

void RunUniform(const Operation& op, Workspace /*workspace*/) {
  RandomNumbers random(op);
  const double low = op.attrs->Float("low", 0);
  const double high = op.attrs->Float("high", 1);
  const TensorView& y = op.output(0);
  const int64_t count = y.count();
  for (int64_t index = 0; index < count; ++index) {
    WriteOutput(op, 0, index, low + (high - low) * random.Uniform());
    // Rounding to the type may reach the upper end, which models count on never seeing.
    if (low < high && y.DoubleAt(index) >= high) WriteOutput(op, 0, index, low);
  }
}

void InferBernoulli(const Operation& op) {
  const DType dtype = DrawnType(op, RequireFloats(op), kNumberTypes | kBoolType);
  SetOutput(op, 0, dtype, op.input(0).shape);
}

void RunBernoulli(const Operation& op, Workspace /*workspace*/) {
  RandomNumbers random(op);
  const int64_t count = op.output(0).count();
  for (int64_t index = 0; index < count; ++index) {
    WriteOutput(op, 0, index, random.Uniform() < op.input(0).DoubleAt(index) ? 1 : 0);
  }
}

void InferMultinomial(const Operation& op) {
  RequireFloats(op);
  SetOutput(op, 0, DrawnType(op, DType::kInt32, kIndexTypes),
            {ShapeOfRank(op, 0, 2)[0], CountAttribute(op, "sample_size", 1)});
}

// The running sum of one row's weights. A class whose logarithm is not finite has none.
void AccumulateWeights(const TensorView& logarithms, int64_t row, std::span<double> sums) {
  const int64_t classes = std::ssize(sums);
  double largest = -HUGE_VAL;
  for (int64_t index = 0; index < classes; ++index) {
    sums[index] = logarithms.DoubleAt(row * classes + index);
    if (std::isfinite(sums[index])) largest = std::max(largest, sums[index]);
  }
  if (!std::isfinite(largest)) ThrowInvalid("row {} has no class with a finite value", row);
  double total = 0;
  for (double& sum : sums) {
    total += std::isfinite(sum) ? std::exp(sum - largest) : 0;
    sum = total;
  }
}

void RunMultinomial(const Operation& op, Workspace workspace) {
  RandomNumbers random(op);
  const std::span<double> sums = workspace.Take<double>(op.input(0).shape[1]);
  const Shape& shape = op.output(0).shape;
  for (int64_t row = 0; row < shape[0]; ++row) {
    AccumulateWeights(op.input(0), row, sums);
    for (int64_t sample = 0; sample < shape[1]; ++sample) {
      // Above 0 and at most the total, so that it falls on a class that has weight.
      const double point = (1 - random.Uniform()) * sums.back();
      const int64_t chosen = std::lower_bound(sums.begin(), sums.end(), point) - sums.begin();
      WriteOutput(op, 0, row * shape[1] + sample, static_cast<double>(chosen));
    }
  }
}

enum DropoutInput { kDropoutX, kDropoutRatio, kDropoutIsTraining };

void InferTrainingDropout(const Operation& op) {
  RequireType(op, kDropoutRatio, kFloatTypes);
  RequireOneElement(op, kDropoutRatio);
  if (!op.has_input(kDropoutIsTraining)) ThrowInvalid("training_mode is required");
  RequireType(op, kDropoutIsTraining, kBoolType);
  RequireOneElement(op, kDropoutIsTraining);
  SetOutput(op, 0, RequireFloats(op, InputSet()), op.input(kDropoutX).shape);
  SetOutput(op, 1, DType::kBool, op.input(kDropoutX).shape);
}

void RunTrainingDropout(const Operation& op, Workspace /*workspace*/) {
  double ratio = op.has_input(kDropoutRatio) ? op.input(kDropoutRatio).DoubleAt(0) : 0.5;
  if (op.input(kDropoutIsTraining).IntAt(0) == 0) ratio = 0;
  if (!(ratio >= 0 && ratio < 1)) ThrowInvalid("ratio is {}, and must be from 0 to below 1", ratio);
  RandomNumbers random(op);
  const int64_t count = op.output(0).count();
  for (int64_t index = 0; index < count; ++index) {
    const double kept = random.Uniform() >= ratio ? 1 : 0;
    WriteOutput(op, 0, index, kept * op.input(kDropoutX).DoubleAt(index) / (1 - ratio));
    WriteOutput(op, 1, index, kept);
  }
}

constexpr OpDef kRandomOps[] = {
    {.name = "RandomNormal",
     .inputs = {0, 0},
     .attributes = "dtype mean scale seed shape",
     .infer = InferDrawnShape,
     .run = RunNormal,
     .pure = false},
    {.name = "RandomNormalLike",
     .attributes = "dtype mean scale seed",
     .infer = InferDrawnLike,
     .run = RunNormal,
     .pure = false},
    {.name = "RandomUniform",
     .inputs = {0, 0},
     .attributes = "dtype high low seed shape",
     .infer = InferDrawnShape,
     .run = RunUniform,
     .pure = false},
    {.name = "RandomUniformLike",
     .attributes = "dtype high low seed",
     .infer = InferDrawnLike,
     .run = RunUniform,
     .pure = false},
    {.name = "Bernoulli",
     .since_opset = 15,
     .attributes = "dtype seed",
     .infer = InferBernoulli,
     .run = RunBernoulli,
     .pure = false},
    {.name = "Multinomial",
     .attributes = "dtype sample_size seed",
     .infer = InferMultinomial,
     .run = RunMultinomial,
     .workspace_bytes =
         [](const Operation& op) { return Workspace::BytesFor<double>(op.input(0).shape[1]); },
     .pure = false},
    // A Dropout that may be in training mode, and so is no view of its input.
    {.name = "lamina.TrainingDropout",
     .inputs = {1, 3},
     .outputs = {1, 2},
     .attributes = "seed",
     .infer = InferTrainingDropout,
     .run = RunTrainingDropout,
     .flops = OneFlopPerOutput,
     .pure = false},
};

}  // namespace

Family<OpDef> RandomOps() { return kFamilyOf<kRandomOps>; }

}  // namespace lamina
