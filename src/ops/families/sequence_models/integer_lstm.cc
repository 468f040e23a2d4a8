// lamina.IntegerLstmCell: one step of TFLite's 8-bit LSTM after its products, in that format's own
// fixed-point arithmetic. The state feeds back, so any other rounding soon drifts by several steps.
//
// Its inputs are the input's and the hidden state's sums of products, as whole numbers in float32
// [batch, 4 * units] with the gates in ONNX's order, and the int16 memory. Its outputs are the
// hidden state, by the attributes y_scale and y_zero_point, and the next memory. `input_scales` and
// `state_scales` give each gate's sums their real values, and `memory_scale` is a power of two.

#include <algorithm>
#include <array>
#include <cmath>

#include "ops/families/families.h"
#include "ops/families/math/layer_rules.h"
#include "ops/forms/quantized.h"

namespace lamina {
namespace {

constexpr int kFixedGates = 4;
constexpr int kGateWholeBits = 3;  // Of the 15 in a gate's sum.
constexpr int16_t kFixedOne = 32767;
constexpr int16_t kOneInQuarters = 8192;  // With two whole bits.

// A fixed number of units at a time, in loops without branches, which compilers vectorise.
constexpr int kFixedLanes = 32;
using FixedLanes = std::array<int16_t, kFixedLanes>;

template <typename Function>
FixedLanes ForEachLane(const Function& function) {
  FixedLanes result;
  for (int lane = 0; lane < kFixedLanes; ++lane)
    result[lane] = static_cast<int16_t>(function(lane));
  return result;
}

constexpr int16_t AsFraction(double value) {
  return static_cast<int16_t>(value * 32768 + (value < 0 ? -0.5 : 0.5));
}

int16_t Saturated16(int32_t value) {
  return static_cast<int16_t>(std::clamp(value, -32768, 32767));
}

int16_t FractionProduct(int16_t a, int16_t b) {
  return static_cast<int16_t>((a * b + (1 << 14)) >> 15);
}

// Ties round away from zero.
template <typename Integer>
Integer ShiftedDown(Integer value, int bits) {
  return (value + (Integer{1} << bits >> 1) - (value < 0 && bits > 0 ? 1 : 0)) >> bits;
}

// exp(-|x|). A polynomial covers the last quarter, and each higher bit of x has a factor.
FixedLanes FixedDecay(const FixedLanes& x, int whole_bits) {
  constexpr int16_t kAtMinusEighth = AsFraction(0.8824969025845955);
  constexpr int16_t kFactors[] = {AsFraction(0.7788007830714049), AsFraction(0.6065306597126334),
                                  AsFraction(0.3678794411714423), AsFraction(0.1353352832366127),
                                  AsFraction(0.0183156388887342), AsFraction(0.0003354626279025)};
  const int quarter = 1 << (13 - whole_bits);
  const FixedLanes negative = ForEachLane([&](int lane) { return -std::abs(x[lane]); });
  const FixedLanes rest =
      ForEachLane([&](int lane) { return (negative[lane] & (quarter - 1)) - quarter; });
  FixedLanes result = ForEachLane([&](int lane) {
    const auto t = static_cast<int16_t>(rest[lane] * (1 << whole_bits) + AsFraction(0.125));
    const int16_t square = FractionProduct(t, t);
    const auto high = static_cast<int16_t>(FractionProduct(square, t) +
                                           ShiftedDown<int>(FractionProduct(square, square), 2));
    const int terms = ShiftedDown(FractionProduct(high, AsFraction(1.0 / 3)) + square, 1);
    return Saturated16(kAtMinusEighth +
                       FractionProduct(kAtMinusEighth, static_cast<int16_t>(t + terms)));
  });
  for (int bit = 0; bit < whole_bits + 2; ++bit) {
    const int16_t factor = bit < std::ssize(kFactors) ? kFactors[bit] : int16_t{0};
    const auto mask = static_cast<int16_t>(quarter << bit);
    result = ForEachLane([&](int lane) {
      const int16_t product = FractionProduct(result[lane], factor);
      return ((rest[lane] - negative[lane]) & mask) != 0 ? product : result[lane];
    });
  }
  return result;
}

// 2 / (1 + x) with two whole bits, by three of Newton's steps.
FixedLanes FixedReciprocal(const FixedLanes& x) {
  const FixedLanes half = ForEachLane([&](int lane) { return (x[lane] + 32768) >> 1; });
  FixedLanes guess = ForEachLane([&](int lane) {
    return AsFraction(12.0 / 17) + FractionProduct(half[lane], AsFraction(-8.0 / 17));
  });
  for (int step = 0; step < 3; ++step) {
    guess = ForEachLane([&](int lane) {
      const auto error =
          static_cast<int16_t>(kOneInQuarters - FractionProduct(half[lane], guess[lane]));
      return guess[lane] + 4 * FractionProduct(guess[lane], error);
    });
  }
  return guess;
}

FixedLanes FixedSigmoid(const FixedLanes& x) {
  const FixedLanes halved = FixedReciprocal(FixedDecay(x, kGateWholeBits));
  return ForEachLane([&](int lane) {
    const int upper = Saturated16(2 * halved[lane]);
    const int signed_result = x[lane] > 0 ? upper : kFixedOne - upper;
    return x[lane] == 0 ? AsFraction(0.5) : signed_result;
  });
}

FixedLanes FixedTanh(const FixedLanes& x, int whole_bits) {
  const FixedLanes shifted = FixedReciprocal(FixedDecay(x, whole_bits + 1));
  return ForEachLane([&](int lane) {
    const int size = x[lane] == 0 ? 0 : Saturated16(4 * (shifted[lane] - kOneInQuarters));
    return x[lane] < 0 ? -size : size;
  });
}

// Multiplies by a 31-bit fraction and a power of two, rounding after each.
class FixedMultiplier {
 public:
  explicit FixedMultiplier(float factor) {
    int exponent = 0;
    fraction_ = std::llround(std::ldexp(std::frexp(factor, &exponent), 31));
    growth_ = int64_t{1} << std::clamp(exponent, 0, 31);
    down_ = std::clamp(-exponent, 0, 62);
  }

  int32_t operator()(int32_t value) const {
    constexpr int64_t kLargest = 1 << 30;
    const int64_t grown = std::clamp(value * growth_, -kLargest, kLargest);
    return static_cast<int32_t>(ShiftedDown((grown * fraction_ + kLargest) >> 31, down_));
  }

 private:
  int64_t fraction_;
  int64_t growth_;
  int down_;
};

int MemoryWholeBits(const Operation& op) {
  int exponent = 0;
  if (std::frexp(op.attrs->Float("memory_scale"), &exponent) != 0.5F || exponent < -14 ||
      exponent > -8) {
    ThrowInvalid("memory_scale must be a power of two, from 2^-15 to 2^-9");
  }
  return exponent + 14;
}

void InferIntegerLstmCell(const Operation& op) {
  RequireType(op, 0, {DType::kFloat32});
  RequireType(op, 1, {DType::kFloat32});
  RequireType(op, 2, {DType::kInt16});
  const Shape memory = ShapeOfRank(op, 2, 2);
  for (const int sums : {0, 1})
    RequireShape(op, sums, {memory[0], MulDims(memory[1], kFixedGates)});
  const auto is_usual = [](float scale) { return scale > 0x1p-60F && scale < 0x1p30F; };
  for (const std::string_view name : {"input_scales", "state_scales"}) {
    const std::span<const float> scales = op.attrs->Floats(name);
    if (scales.size() != kFixedGates || !std::all_of(scales.begin(), scales.end(), is_usual)) {
      ThrowInvalid("{} must have a usual scale for each gate", name);
    }
  }
  MemoryWholeBits(op);
  if (!is_usual(Quantizer::FromAttributes(*op.attrs, 'y', DType::kInt8).scale) ||
      !(op.attrs->Float("cell_clip") > 0)) {
    ThrowInvalid("y_scale and cell_clip must be positive");
  }
  SetOutput(op, 0, DType::kInt8, memory);
  SetOutput(op, 1, DType::kInt16, memory);
}

class IntegerLstmStep {
 public:
  explicit IntegerLstmStep(const Operation& op)
      : op_(op),
        units_(op.input(2).shape[1]),
        memory_bits_(MemoryWholeBits(op)),
        hidden_(Quantizer::FromAttributes(*op.attrs, 'y', DType::kInt8)),
        to_hidden_(static_cast<float>(0x1p-30 / hidden_.scale)),
        input_scales_(op.attrs->Floats("input_scales")),
        state_scales_(op.attrs->Floats("state_scales")) {
    const float bound = op.attrs->Float("cell_clip") / op.attrs->Float("memory_scale");
    highest_ = static_cast<int>(std::min<float>(bound, kFixedOne));
    lowest_ = std::isinf(bound) ? -highest_ - 1 : -highest_;
  }

  void Run(int64_t sample, int64_t unit) const {
    enum { kInput, kOutput, kForget, kCandidate };
    const int count = static_cast<int>(std::min<int64_t>(units_ - unit, kFixedLanes));
    const auto sums = [&](int gate) {
      return GateSums(gate, (sample * kFixedGates + gate) * units_ + unit, count);
    };
    const int64_t first = sample * units_ + unit;
    FixedLanes last{};
    std::copy_n(op_.input(2).as<int16_t>() + first, count, last.begin());
    const FixedLanes keep = FixedSigmoid(sums(kForget));
    const FixedLanes admit = FixedSigmoid(sums(kInput));
    const FixedLanes candidate = FixedTanh(sums(kCandidate), kGateWholeBits);
    const FixedLanes memory = ForEachLane([&](int lane) {
      const int sum = ShiftedDown(keep[lane] * last[lane], 15) +
                      ShiftedDown(admit[lane] * candidate[lane], 15 + memory_bits_);
      return std::min(std::max(sum, lowest_), highest_);
    });
    std::copy_n(memory.begin(), count, op_.output(1).as<int16_t>() + first);
    const FixedLanes show = FixedSigmoid(sums(kOutput));
    const FixedLanes shown = FixedTanh(memory, memory_bits_);
    int8_t* hidden = op_.output(0).as<int8_t>() + first;
    for (int lane = 0; lane < count; ++lane) {
      const int code = to_hidden_(show[lane] * shown[lane]) + hidden_.zero_point;
      hidden[lane] = static_cast<int8_t>(std::clamp(code, -128, 127));
    }
  }

 private:
  FixedLanes GateSums(int gate, int64_t first, int count) const {
    constexpr float kStepsPerUnit = 1 << (15 - kGateWholeBits);
    const FixedMultiplier from_input(input_scales_[gate] * kStepsPerUnit);
    const FixedMultiplier from_state(state_scales_[gate] * kStepsPerUnit);
    const auto whole = [](float sum) {
      return static_cast<int32_t>(std::min(0x1p30F, std::max(-0x1p30F, sum)));
    };
    const float* input_sums = op_.input(0).as<float>() + first;
    const float* state_sums = op_.input(1).as<float>() + first;
    FixedLanes sums{};
    for (int lane = 0; lane < count; ++lane) {
      sums[lane] = Saturated16(Saturated16(from_input(whole(input_sums[lane]))) +
                               from_state(whole(state_sums[lane])));
    }
    return sums;
  }

  const Operation& op_;
  int64_t units_;
  int memory_bits_;
  Quantizer hidden_;
  FixedMultiplier to_hidden_;
  std::span<const float> input_scales_;
  std::span<const float> state_scales_;
  int lowest_;
  int highest_;
};

void RunIntegerLstmCell(const Operation& op, Workspace /*workspace*/) {
  const IntegerLstmStep step(op);
  const Shape& memory = op.input(2).shape;
  for (int64_t sample = 0; sample < memory[0]; ++sample) {
    for (int64_t unit = 0; unit < memory[1]; unit += kFixedLanes) step.Run(sample, unit);
  }
}

constexpr OpDef kIntegerLstmOps[] = {
    {.name = "lamina.IntegerLstmCell",
     .inputs = {3, 3},
     .outputs = {2, 2},
     .attributes = "cell_clip input_scales memory_scale state_scales y_scale y_zero_point",
     .infer = InferIntegerLstmCell,
     .run = RunIntegerLstmCell,
     .flops = [](const Operation& op) { return 40 * OneFlopPerInput(op); }},
};

}  // namespace

Family<OpDef> IntegerLstmOps() { return kFamilyOf<kIntegerLstmOps>; }

}  // namespace lamina
