#include "kernels/cpu/recurrent/cells.h"
#include "kernels/cpu/simd/vec_math.h"

LAMINA_SIMD_BEGIN
namespace {

LAMINA_INLINE Vec GateSum(const GateSums& sums, int gate, int64_t unit) {
  const int64_t index = gate * sums.units + unit;
  const int64_t count = sums.units - unit;
  return LoadFirst(sums.from_input + index, count) + LoadFirst(sums.from_state + index, count);
}

void StepRnnCell(const GateSums& sums, float* hidden) {
  for (int64_t unit = 0; unit < sums.units; unit += kLanes) {
    StoreFirst(Tanh(GateSum(sums, 0, unit)), hidden + unit, sums.units - unit);
  }
}

void StepLstmCell(const GateSums& sums, float* hidden, float* memory) {
  enum Gate { kInput, kOutput, kForget, kCandidate };
  for (int64_t unit = 0; unit < sums.units; unit += kLanes) {
    const int64_t count = sums.units - unit;
    const Vec kept = Sigmoid(GateSum(sums, kForget, unit)) * LoadFirst(memory + unit, count);
    const Vec next =
        MulAdd(Sigmoid(GateSum(sums, kInput, unit)), Tanh(GateSum(sums, kCandidate, unit)), kept);
    StoreFirst(next, memory + unit, count);
    StoreFirst(Sigmoid(GateSum(sums, kOutput, unit)) * Tanh(next), hidden + unit, count);
  }
}

enum GruGate { kGruUpdate, kGruReset, kGruCandidate };

void ApplyResetGate(const GateSums& sums, const float* values, float* out) {
  for (int64_t unit = 0; unit < sums.units; unit += kLanes) {
    const int64_t count = sums.units - unit;
    StoreFirst(Sigmoid(GateSum(sums, kGruReset, unit)) * LoadFirst(values + unit, count),
               out + unit, count);
  }
}

void StepGruCell(const GateSums& sums, const float* recalled, float* hidden) {
  const float* from_input = sums.from_input + kGruCandidate * sums.units;
  for (int64_t unit = 0; unit < sums.units; unit += kLanes) {
    const int64_t count = sums.units - unit;
    const Vec candidate =
        Tanh(LoadFirst(from_input + unit, count) + LoadFirst(recalled + unit, count));
    const Vec update = Sigmoid(GateSum(sums, kGruUpdate, unit));
    StoreFirst(MulAdd(update, LoadFirst(hidden + unit, count) - candidate, candidate),
               hidden + unit, count);
  }
}

}  // namespace

const CellRoutines kCellRoutines = {
    .rnn = StepRnnCell, .lstm = StepLstmCell, .apply_reset = ApplyResetGate, .gru = StepGruCell};

LAMINA_SIMD_END
