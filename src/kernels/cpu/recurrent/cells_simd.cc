#include "kernels/cpu/recurrent/cells.h"
#include "kernels/cpu/simd/vec_math.h"

LAMINA_SIMD_BEGIN
namespace {

Vec ApplyGateFunction(const GateFunction& function, Vec x) {
  using Kind = GateFunction::Kind;
  if (function.kind == Kind::kSigmoid) return Sigmoid(x);
  if (function.kind == Kind::kTanh) return Tanh(x);
  if (function.kind == Kind::kRelu) return Max(Zero(), x);
  if (function.kind == Kind::kHardSigmoid) {
    return HardSigmoid(x, Splat(function.alpha), Splat(function.beta));
  }
  float lanes[kLanes];
  Store(x, lanes);
  for (float& lane : lanes) lane = static_cast<float>(function(lane));
  return Load(lanes);
}

LAMINA_INLINE Vec GateSum(const GateSums& sums, int gate, int64_t unit) {
  const int64_t index = gate * sums.units + unit;
  const int64_t count = sums.units - unit;
  return LoadFirst(sums.from_input + index, count) + LoadFirst(sums.from_state + index, count);
}

template <bool kOrdinary>
struct Cell {
  static LAMINA_INLINE Vec Clipped(const GateSums& sums, int function, Vec x) {
    const Vec limit = Splat(sums.options->clip);
    return ApplyGateFunction(sums.options->functions[function], Clip(x, Neg(limit), limit));
  }
  static LAMINA_INLINE Vec Gate(const GateSums& sums, Vec x) {
    return kOrdinary ? Sigmoid(x) : Clipped(sums, 0, x);
  }
  static LAMINA_INLINE Vec Candidate(const GateSums& sums, Vec x) {
    return kOrdinary ? Tanh(x) : Clipped(sums, 1, x);
  }

  static void StepRnn(const GateSums& sums, float* hidden) {
    for (int64_t unit = 0; unit < sums.units; unit += kLanes) {
      const Vec sum = GateSum(sums, 0, unit);
      StoreFirst(kOrdinary ? Tanh(sum) : Clipped(sums, 0, sum), hidden + unit, sums.units - unit);
    }
  }

  static LAMINA_INLINE Vec PeepingGate(const GateSums& sums, int gate, int64_t unit, Vec memory) {
    const Vec sum = GateSum(sums, gate, unit);
    if (kOrdinary || sums.options->peepholes == nullptr) return Gate(sums, sum);
    const float* weights = sums.options->peepholes + gate * sums.units + unit;
    return Gate(sums, MulAdd(LoadFirst(weights, sums.units - unit), memory, sum));
  }

  static void StepLstm(const GateSums& sums, float* hidden, float* memory) {
    enum LstmGate { kInput, kOutput, kForget, kCandidate };
    for (int64_t unit = 0; unit < sums.units; unit += kLanes) {
      const int64_t count = sums.units - unit;
      const Vec last = LoadFirst(memory + unit, count);
      const Vec admit = PeepingGate(sums, kInput, unit, last);
      const bool is_coupled = !kOrdinary && sums.options->input_forget;
      const Vec keep = is_coupled ? Splat(1) - admit : PeepingGate(sums, kForget, unit, last);
      const Vec sum = MulAdd(admit, Candidate(sums, GateSum(sums, kCandidate, unit)), keep * last);
      const Vec next = Clip(sum, Splat(-sums.cell_clip), Splat(sums.cell_clip));
      StoreFirst(next, memory + unit, count);
      const Vec shown =
          kOrdinary ? Tanh(next) : ApplyGateFunction(sums.options->functions[2], next);
      StoreFirst(PeepingGate(sums, kOutput, unit, next) * shown, hidden + unit, count);
    }
  }

  enum GruGate { kGruUpdate, kGruReset, kGruCandidate };

  static void ApplyResetGate(const GateSums& sums, const float* values, float* out) {
    for (int64_t unit = 0; unit < sums.units; unit += kLanes) {
      const int64_t count = sums.units - unit;
      StoreFirst(Gate(sums, GateSum(sums, kGruReset, unit)) * LoadFirst(values + unit, count),
                 out + unit, count);
    }
  }

  static void StepGru(const GateSums& sums, const float* recalled, float* hidden) {
    const float* from_input = sums.from_input + kGruCandidate * sums.units;
    for (int64_t unit = 0; unit < sums.units; unit += kLanes) {
      const int64_t count = sums.units - unit;
      const Vec candidate =
          Candidate(sums, LoadFirst(from_input + unit, count) + LoadFirst(recalled + unit, count));
      const Vec update = Gate(sums, GateSum(sums, kGruUpdate, unit));
      StoreFirst(MulAdd(update, LoadFirst(hidden + unit, count) - candidate, candidate),
                 hidden + unit, count);
    }
  }

  static constexpr CellSteps kSteps = {
      .rnn = StepRnn, .lstm = StepLstm, .apply_reset = ApplyResetGate, .gru = StepGru};
};

}  // namespace

const CellRoutines kCellRoutines = {.ordinary = Cell<true>::kSteps, .general = Cell<false>::kSteps};

LAMINA_SIMD_END
