// RNN, GRU and LSTM. The input's part of the gates is one matrix product for many steps, which
// leaves each step a product with the state, and the cell.

#include "kernels/cpu/families.h"
#include "kernels/cpu/matmul/partition.h"
#include "kernels/cpu/narrow/operands.h"
#include "kernels/cpu/narrow/routines.h"
#include "kernels/cpu/recurrent/cells.h"
#include "kernels/estimates.h"
#include "kernels/unpacked.h"
#include "ops/forms/recurrent.h"

namespace lamina::cpu {
namespace {

// Enough rows to make good use of W, and few enough that their gates stay in the cache.
constexpr int64_t kProjectedRows = 48;

// W or R is [directions, gates * units, depth]. Each direction is packed transposed.
PackedLayout RecurrentLayout(const Operation& op, int input) {
  return {.depth = op.input(input).shape[2], .columns = op.input(input).shape[1]};
}

void PackRecurrentWeights(const Operation& op, int input, std::span<std::byte> packed,
                          Workspace /*scratch*/) {
  const PackedLayout layout = RecurrentLayout(op, input);
  for (int64_t direction = 0; direction < op.input(input).shape[0]; ++direction) {
    const float* weights = op.input(input).as<float>() + direction * layout.depth * layout.columns;
    SelectGemmRoutines(NativeTarget())
        .pack({.data = weights, .row_pitch = 1, .column_pitch = layout.depth}, layout,
              reinterpret_cast<float*>(packed.data()) + direction * layout.floats());
  }
}

bool HasNarrowCell(const Operation& op) { return op.input(kRnnWeights).dtype != DType::kFloat32; }

Codes CellCodes(const Operation& op, int input) {
  return CodesOf(op, input, fused::RecurrentScalesInput(input));
}

void PackRecurrentCodes(const Operation& op, int input, std::span<std::byte> packed,
                        Workspace /*scratch*/) {
  const PackedLayout layout = RecurrentLayout(op, input);
  const int64_t direction_bytes = layout.floats() * ElementSize(op.input(input).dtype);
  for (int64_t direction = 0; direction < op.input(input).shape[0]; ++direction) {
    PackCodes(
        CellCodes(op, input).From(direction * layout.depth * layout.columns, 0), layout,
        [](int64_t row) { return row; }, layout.depth, packed.data() + direction * direction_bytes);
  }
}

int64_t StepsPerProjection(const Recurrence& cell) {
  return std::min(cell.steps, CeilDiv(kProjectedRows, std::max<int64_t>(cell.batch, 1)));
}

// The sizes of a pass's buffers, in floats.
struct RecurrentBufferSizes {
  explicit RecurrentBufferSizes(const Recurrence& cell)
      : state(CheckedMul(cell.batch, cell.hidden)),
        gates(CheckedMul(state, cell.gates)),
        projected(CheckedMul(gates, StepsPerProjection(cell))),
        second_product(cell.gates == 3 && !cell.linear_before_reset ? gates : 0) {}

  int64_t Bytes() const {
    int64_t bytes = 0;
    for (const int64_t floats : {state, state, gates, projected, second_product}) {
      bytes = CheckedAdd(bytes, Workspace::BytesFor<float>(floats));
    }
    return bytes;
  }

  int64_t state;
  int64_t gates;
  int64_t projected;
  int64_t second_product;
};

// For all threads to widen weights in.
int64_t WidenedCellFloats(const Operation& op, int threads) {
  const Recurrence cell = Recurrence::Read(op);
  if (!HasNarrowCell(op) || CheckedMul(cell.batch, StepsPerProjection(cell)) <= kFewRows) return 0;
  return threads * std::max(RecurrentLayout(op, kRnnWeights).widened_floats(),
                            RecurrentLayout(op, kRnnRecurrentWeights).widened_floats());
}

struct RecurrentSetup {
  Recurrence cell;
  int64_t widened_floats;
  Multiplier multiply;
  const CellSteps& cells;
};

// All samples, through all steps, in one direction.
class DirectionPass {
 public:
  DirectionPass(const RecurrentSetup& setup, const Operation& op, int direction,
                const RunContext& context)
      : setup_(setup),
        cell_(setup.cell),
        op_(op),
        pool_(context.pool),
        direction_(direction),
        width_(cell_.gates * cell_.hidden),
        options_{cell_.functions[direction], cell_.clip, cell_.input_forget} {
    if (!HasNarrowCell(op) && op.has_input(kRnnPeepholes)) {
      options_.peepholes = op.input(kRnnPeepholes).as<float>() + 3 * cell_.hidden * direction;
    }
    const RecurrentBufferSizes sizes(cell_);
    Workspace workspace(context.workspace);
    hidden_ = workspace.Take<float>(sizes.state).data();
    second_state_ = workspace.Take<float>(sizes.state).data();
    from_state_ = workspace.Take<float>(sizes.gates).data();
    from_input_ = workspace.Take<float>(sizes.projected).data();
    second_product_ = workspace.Take<float>(sizes.second_product).data();
    widened_ = workspace.Take<float>(setup.widened_floats).data();
  }

  void Run() {
    LoadState(kRnnInitialHidden, hidden_);
    if (cell_.gates == 4) LoadState(kRnnInitialCell, second_state_);
    const bool backwards = cell_.RunsBackwards(direction_);
    for (int64_t done = 0; done < cell_.steps;) {
      const int64_t count = std::min(StepsPerProjection(cell_), cell_.steps - done);
      const int64_t first = backwards ? cell_.steps - done - count : done;
      ProjectInputs(first, count);
      for (int64_t index = 0; index < count; ++index) {
        const int64_t offset = backwards ? count - 1 - index : index;
        Step(first + offset, from_input_ + offset * cell_.batch * width_);
      }
      done += count;
    }
    StoreState(hidden_, kRnnFinalHidden);
    StoreState(second_state_, kRnnFinalCell);
  }

 private:
  // Rows of `a` times W or R, plus its bias.
  Gemm Product(int weights, const float* a, int64_t rows, float* c) const {
    const PackedLayout layout = RecurrentLayout(op_, weights);
    Gemm product = {
        .rows = rows, .a = a, .a_pitch = layout.depth, .layout = layout, .c = c, .c_pitch = width_};
    if (HasNarrowCell(op_)) {
      product.narrow_b.codes =
          CellCodes(op_, weights).From(direction_ * layout.floats(), direction_ * width_);
      if (rows > kFewRows) product.widened = widened_;
    } else {
      product.b = op_.input(weights).as<float>() + direction_ * layout.floats();
    }
    if (op_.has_input(kRnnBias)) {
      product.bias =
          op_.input(kRnnBias).as<float>() + (2 * direction_ + weights - kRnnWeights) * width_;
    }
    return product;
  }

  void ProjectInputs(int64_t first_step, int64_t steps) const {
    const auto input_row = [&](int64_t sample) {
      return op_.input(kRnnX).as<float>() + cell_.InputRow(first_step, sample) * cell_.input_size;
    };
    if (!cell_.batch_first) {
      return MultiplyInParallel(
          setup_.multiply, Product(kRnnWeights, input_row(0), steps * cell_.batch, from_input_),
          pool_);
    }
    for (int64_t sample = 0; sample < cell_.batch; ++sample) {
      Gemm product = Product(kRnnWeights, input_row(sample), steps, from_input_ + sample * width_);
      product.c_pitch = cell_.batch * width_;
      MultiplyInParallel(setup_.multiply, product, pool_);
    }
  }

  GateSums SumsOf(const float* from_input, int64_t sample) const {
    return {from_input + sample * width_, from_state_ + sample * width_, cell_.hidden, &options_,
            cell_.cell_clip};
  }

  // Computes some columns of a product with R. Every other step takes them in reverse, so that an R
  // too large for the cache starts with the part that is still there.
  void MultiplyByRecurrentWeights(const float* state, float* out, Span columns,
                                  bool reversed) const {
    constexpr int64_t kBlockColumns = 8 * kPanelColumns;
    const Gemm product = Product(kRnnRecurrentWeights, state, cell_.batch, out);
    // Loading a weight takes as long as about six multiply-adds.
    const double work = std::max<double>(cell_.batch, 6) * cell_.hidden * columns.size();
    const int threads = UsefulThreads(work, pool_.threads());
    RunTasks(pool_, threads, threads, [&](int64_t task, int worker) {
      const Span share = EvenPart(columns.size(), threads, task, kPanelColumns);
      const int64_t blocks = CeilDiv(share.size(), kBlockColumns);
      Gemm part = ForWorker(product, worker);
      for (int64_t block = 0; block < blocks; ++block) {
        const int64_t first = share.begin + (reversed ? blocks - 1 - block : block) * kBlockColumns;
        part.column_begin = columns.begin + first;
        part.column_end =
            RoundUp(columns.begin + std::min(first + kBlockColumns, share.end), kPanelColumns);
        setup_.multiply(part);
      }
    });
  }

  // A GRU that resets its state before the product needs a second one, for the candidate alone.
  void MultiplyState(const float* from_input, bool reversed) const {
    if (cell_.gates != 3 || cell_.linear_before_reset) {
      return MultiplyByRecurrentWeights(hidden_, from_state_, {0, width_}, reversed);
    }
    const int64_t candidate = 2 * cell_.hidden;
    MultiplyByRecurrentWeights(hidden_, from_state_, {0, candidate}, reversed);
    for (int64_t sample = 0; sample < cell_.batch; ++sample) {
      const int64_t row = sample * cell_.hidden;
      setup_.cells.apply_reset(SumsOf(from_input, sample), hidden_ + row, second_state_ + row);
    }
    MultiplyByRecurrentWeights(second_state_, second_product_,
                               {candidate / kPanelColumns * kPanelColumns, width_}, reversed);
  }

  void Step(int64_t step, const float* from_input) const {
    MultiplyState(from_input, /*reversed=*/step % 2 != 0);
    for (int64_t sample = 0; sample < cell_.batch; ++sample) {
      float* y =
          op_.output(kRnnY).as<float>() + cell_.OutputRow(step, direction_, sample) * cell_.hidden;
      if (step >= cell_.LengthOf(op_, sample)) {
        std::fill_n(y, cell_.hidden, 0.0F);
        continue;
      }
      UpdateCell(SumsOf(from_input, sample), sample);
      std::copy_n(hidden_ + sample * cell_.hidden, cell_.hidden, y);
    }
  }

  void UpdateCell(const GateSums& sums, int64_t sample) const {
    float* hidden = hidden_ + sample * cell_.hidden;
    float* second = second_state_ + sample * cell_.hidden;
    if (cell_.gates == 1) return setup_.cells.rnn(sums, hidden);
    if (cell_.gates == 4) return setup_.cells.lstm(sums, hidden, second);
    const int64_t candidate = 2 * cell_.hidden;
    if (!cell_.linear_before_reset) {
      return setup_.cells.gru(sums, second_product_ + sample * width_ + candidate, hidden);
    }
    setup_.cells.apply_reset(sums, sums.from_state + candidate, second);
    setup_.cells.gru(sums, second, hidden);
  }

  // A sample with no steps ends in a state of zeros, so it starts in one.
  void LoadState(int input, float* state) const {
    for (int64_t sample = 0; sample < cell_.batch; ++sample, state += cell_.hidden) {
      if (cell_.LengthOf(op_, sample) == 0 || !op_.has_input(input)) {
        std::fill_n(state, cell_.hidden, 0.0F);
      } else {
        std::copy_n(
            op_.input(input).as<float>() + cell_.StateRow(direction_, sample) * cell_.hidden,
            cell_.hidden, state);
      }
    }
  }

  void StoreState(const float* state, int output) const {
    for (int64_t sample = 0; sample < cell_.batch && op_.has_output(output); ++sample) {
      std::copy_n(
          state + sample * cell_.hidden, cell_.hidden,
          op_.output(output).as<float>() + cell_.StateRow(direction_, sample) * cell_.hidden);
    }
  }

  const RecurrentSetup& setup_;
  const Recurrence& cell_;
  const Operation& op_;
  ThreadPool& pool_;
  int direction_;
  int64_t width_;  // Of a sample's gates.
  CellOptions options_;
  float* hidden_;
  float* second_state_;  // An LSTM's memory, or what a GRU's reset gate lets through.
  float* from_state_;
  float* from_input_;
  float* second_product_;
  float* widened_;
};

class RecurrentKernel final : public Kernel {
 public:
  RecurrentKernel(const Operation& op, const PrepareOptions& options)
      : setup_{Recurrence::Read(op), WidenedCellFloats(op, options.threads),
               HasNarrowCell(op) ? SelectNarrowGemmRoutines(options.isa).multiply
                                 : SelectGemmRoutines(options.isa).multiply,
               Recurrence::Read(op).IsOrdinary(op) ? SelectCellRoutines(options.isa).ordinary
                                                   : SelectCellRoutines(options.isa).general} {}

  void Run(const Operation& op, const RunContext& context) const override {
    for (int direction = 0; direction < setup_.cell.directions; ++direction) {
      DirectionPass(setup_, op, direction, context).Run();
    }
  }

 private:
  RecurrentSetup setup_;
};

template <bool kOrdinary>
bool IsTunedCell(const Operation& op) {
  const Recurrence cell = Recurrence::Read(op);
  return op.input(kRnnX).dtype == DType::kFloat32 && op.constant_inputs.Has(kRnnWeights) &&
         op.constant_inputs.Has(kRnnRecurrentWeights) && cell.input_size > 0 && cell.hidden > 0 &&
         cell.IsOrdinary(op) == kOrdinary;
}

constexpr Variant RecurrentVariant(std::string_view id, std::string_view op,
                                   decltype(Variant::pack) pack = PackRecurrentWeights) {
  return {.id = id,
          .op = op,
          .applies = id == "recurrent.general" ? IsTunedCell<false> : IsTunedCell<true>,
          .estimate_ns = PerProductNs<4>,
          .workspace_bytes =
              [](const Operation& cell, const KernelSetup& setup) {
                return CheckedAdd(
                    RecurrentBufferSizes(Recurrence::Read(cell)).Bytes(),
                    Workspace::BytesFor<float>(WidenedCellFloats(cell, setup.threads)));
              },
          .packed_inputs = {kRnnWeights, kRnnRecurrentWeights},
          .packed_bytes =
              [](const Operation& cell, int input) {
                const TensorView& weights = cell.input(input);
                return CheckedMul(RecurrentLayout(cell, input).floats(),
                                  weights.shape[0] * ElementSize(weights.dtype));
              },
          .pack = pack,
          .packing_attributes = "",
          .prepare = Prepare<RecurrentKernel>};
}

constexpr Variant kRnnVariant = RecurrentVariant("recurrent.rnn", "RNN");
constexpr Variant kGruVariant = RecurrentVariant("recurrent.gru", "GRU");
constexpr Variant kLstmVariant = RecurrentVariant("recurrent.lstm", "LSTM");

}  // namespace

Family<Variant> RecurrentVariants() {
  static const Variant kVariants[] = {
      kRnnVariant,
      kGruVariant,
      kLstmVariant,
      RecurrentVariant("recurrent.general", "RNN"),
      RecurrentVariant("recurrent.general", "GRU"),
      RecurrentVariant("recurrent.general", "LSTM"),
      RecurrentVariant("recurrent.rnn_narrow", fused::kNarrowRnn, PackRecurrentCodes),
      RecurrentVariant("recurrent.gru_narrow", fused::kNarrowGru, PackRecurrentCodes),
      RecurrentVariant("recurrent.lstm_narrow", fused::kNarrowLstm, PackRecurrentCodes),
      Unpacked<kRnnVariant>("recurrent.rnn_unpacked"),
      Unpacked<kGruVariant>("recurrent.gru_unpacked"),
      Unpacked<kLstmVariant>("recurrent.lstm_unpacked")};
  return kWholeFamilyOf<kVariants>;
}

}  // namespace lamina::cpu
