#include "ops/forms/recurrent.h"

#include <algorithm>

#include "base/stop_signal.h"
#include "ops/families/families.h"
#include "ops/families/math/layer_rules.h"
#include "ops/iteration.h"

namespace lamina {
namespace {

void InferRecurrent(const Operation& op) {
  const DType dtype = RequireFloats(op, {kRnnWeights, kRnnRecurrentWeights, kRnnBias,
                                         kRnnInitialHidden, kRnnInitialCell, kRnnPeepholes});
  RequireType(op, kRnnLengths, kIndexTypes);
  const Recurrence cell = Recurrence::Read(op);
  SetOutput(op, kRnnY, dtype, cell.OutputShape());
  SetOutput(op, kRnnFinalHidden, dtype, cell.StateShape());
  SetOutput(op, kRnnFinalCell, dtype, cell.StateShape());
}

// Runs samples through one direction.
class RecurrentPass {
 public:
  static int64_t WorkspaceBytes(const Operation& op) {
    const Recurrence cell = Recurrence::Read(op);
    return CheckedAdd(CheckedMul(Workspace::BytesFor<double>(cell.hidden), 4),
                      Workspace::BytesFor<double>(cell.input_size));
  }

  RecurrentPass(const Operation& op, const Recurrence& cell, int direction, Workspace workspace)
      : op_(op),
        cell_(cell),
        direction_(direction),
        input_(workspace.Take<double>(cell.input_size)),
        hidden_(workspace.Take<double>(cell.hidden)),
        next_hidden_(workspace.Take<double>(cell.hidden)),
        memory_(workspace.Take<double>(cell.hidden)),
        reset_(workspace.Take<double>(cell.hidden)) {}

  void Run(int64_t sample) {
    const int64_t length = cell_.LengthOf(op_, sample);
    if (length == 0) return;
    const int64_t state_row = cell_.StateRow(direction_, sample);
    ReadRow(kRnnInitialHidden, state_row, hidden_);
    ReadRow(kRnnInitialCell, state_row, memory_);
    for (int64_t count = 0; count < length; ++count) {
      const int64_t step = cell_.RunsBackwards(direction_) ? length - 1 - count : count;
      ReadRow(kRnnX, cell_.InputRow(step, sample), input_);
      PollStop(cell_.hidden * (cell_.hidden + cell_.input_size));
      Step();
      WriteRow(kRnnY, cell_.OutputRow(step, direction_, sample), hidden_);
    }
    WriteRow(kRnnFinalHidden, state_row, hidden_);
    WriteRow(kRnnFinalCell, state_row, memory_);
  }

 private:
  void Step() {
    if (cell_.gates == 3) OpenResetGate();
    for (int64_t unit = 0; unit < cell_.hidden; ++unit) {
      if (cell_.gates == 1) next_hidden_[unit] = Activate(0, Gate(0, unit));
      if (cell_.gates == 3) next_hidden_[unit] = GruUnit(unit);
      if (cell_.gates == 4) next_hidden_[unit] = LstmUnit(unit);
    }
    std::swap(hidden_, next_hidden_);
  }

  void OpenResetGate() {
    for (int64_t unit = 0; unit < cell_.hidden; ++unit) {
      reset_[unit] = Activate(0, Gate(1, unit)) * (cell_.linear_before_reset ? 1 : hidden_[unit]);
    }
  }

  double GruUnit(int64_t unit) const {
    const double update = Activate(0, Gate(0, unit));
    const double recalled = cell_.linear_before_reset
                                ? reset_[unit] * Project(kRnnRecurrentWeights, 2, unit, hidden_)
                                : Project(kRnnRecurrentWeights, 2, unit, reset_);
    const double candidate = Activate(1, Project(kRnnWeights, 2, unit, input_) + recalled);
    return (1 - update) * candidate + update * hidden_[unit];
  }

  double LstmUnit(int64_t unit) {
    const auto peeping_gate = [&](int gate) {
      const double weight =
          ReadOrZero(kRnnPeepholes, (direction_ * 3 + gate) * cell_.hidden + unit);
      return Activate(0, Gate(gate, unit) + weight * memory_[unit]);
    };
    const double admit = peeping_gate(0);
    const double keep = cell_.input_forget ? 1 - admit : peeping_gate(2);
    memory_[unit] = keep * memory_[unit] + admit * Activate(1, Gate(3, unit));
    memory_[unit] = std::clamp<double>(memory_[unit], -cell_.cell_clip, cell_.cell_clip);
    return peeping_gate(1) * cell_.functions[direction_][2](memory_[unit]);
  }

  double Gate(int gate, int64_t unit) const {
    return Project(kRnnWeights, gate, unit, input_) +
           Project(kRnnRecurrentWeights, gate, unit, hidden_);
  }

  // A row of W or R times `vector`, plus that row's bias.
  double Project(int weights, int gate, int64_t unit, std::span<const double> vector) const {
    const int64_t rows = cell_.gates * cell_.hidden;
    const int64_t row = gate * cell_.hidden + unit;
    double sum = ReadOrZero(kRnnBias, (2 * direction_ + weights - kRnnWeights) * rows + row);
    DispatchFloat(op_.input(weights).dtype, [&]<typename T>(T) {
      const T* values = op_.input(weights).as<T>() + (direction_ * rows + row) * std::ssize(vector);
      for (size_t index = 0; index < vector.size(); ++index) sum += values[index] * vector[index];
    });
    return sum;
  }

  double Activate(int function, double x) const {
    return cell_.functions[direction_][function](std::clamp<double>(x, -cell_.clip, cell_.clip));
  }

  double ReadOrZero(int input, int64_t index) const {
    return op_.has_input(input) ? op_.input(input).DoubleAt(index) : 0;
  }

  void ReadRow(int input, int64_t row, std::span<double> values) const {
    const int64_t size = std::ssize(values);
    for (int64_t k = 0; k < size; ++k) values[k] = ReadOrZero(input, row * size + k);
  }

  void WriteRow(int output, int64_t row, std::span<const double> values) const {
    const int64_t size = std::ssize(values);
    for (int64_t k = 0; k < size; ++k) WriteOutput(op_, output, row * size + k, values[k]);
  }

  const Operation& op_;
  const Recurrence& cell_;
  int direction_;
  std::span<double> input_;
  std::span<double> hidden_;
  std::span<double> next_hidden_;
  std::span<double> memory_;
  std::span<double> reset_;
};

void RunRecurrent(const Operation& op, Workspace workspace) {
  const Recurrence cell = Recurrence::Read(op);
  for (const TensorView& output : op.outputs) FillTensor(output, nullptr);
  for (int direction = 0; direction < cell.directions; ++direction) {
    RecurrentPass pass(op, cell, direction, workspace);
    for (int64_t sample = 0; sample < cell.batch; ++sample) pass.Run(sample);
  }
}

double RecurrentFlops(const Operation& op) {
  const Recurrence cell = Recurrence::Read(op);
  return 2.0 * cell.OutputShape().element_count() * cell.gates *
         (static_cast<double>(cell.input_size) + cell.hidden);
}

constexpr OpDef RecurrentOp(std::string_view name, int states, std::string_view attributes) {
  return {.name = name,
          .inputs = {3, states == 2 ? 8 : 6},
          .outputs = {1, 1 + states},
          .attributes = attributes,
          .infer = InferRecurrent,
          .run = RunRecurrent,
          .workspace_bytes = RecurrentPass::WorkspaceBytes,
          .flops = RecurrentFlops};
}

constexpr OpDef kRecurrentOps[] = {
    RecurrentOp("RNN", 1,
                "activation_alpha activation_beta activations clip direction hidden_size layout"),
    RecurrentOp("GRU", 1,
                "activation_alpha activation_beta activations clip direction hidden_size layout "
                "linear_before_reset"),
    RecurrentOp("LSTM", 2,
                "activation_alpha activation_beta activations clip direction hidden_size layout "
                "input_forget cell_clip"),
};

}  // namespace

Family<OpDef> RecurrentOps() { return kFamilyOf<kRecurrentOps>; }

}  // namespace lamina
