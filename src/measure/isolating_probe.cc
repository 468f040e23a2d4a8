#include "measure/isolating_probe.h"

#include <algorithm>

#include "measure/ceilings.h"
#include "ops/forms/rows.h"

namespace lamina {
namespace {

constexpr int64_t kMostIsolatedRepeats = 100'000'000;

// The bytes from the first to the last element of `tensor`, or of its `rows`.
std::span<std::byte> BytesSpanned(const TensorView& tensor, const std::optional<RowRange>& rows) {
  if (tensor.count() == 0 || (rows && rows->size() <= 0)) return {};
  const int64_t element = ElementSize(tensor.dtype);
  const auto [per_row, width, pitch] = RowLines::Of(tensor);
  const RowRange range = rows.value_or(RowRange{0, RowCount(tensor.shape)});
  const int64_t first_line = range.begin * per_row;
  const int64_t lines = range.size() * per_row;
  // Row 0 may lie outside any allocation, so the sum is formed as an integer.
  const uintptr_t address = reinterpret_cast<uintptr_t>(tensor.data) + first_line * pitch * element;
  return {reinterpret_cast<std::byte*>(address),
          static_cast<size_t>(((lines - 1) * pitch + width) * element)};
}

bool RunsOnDevice(const Call& call) { return CallDevice(call) != DeviceKind::kCpu; }

}  // namespace

IsolatingProbe::IsolatingProbe(const ProgramDef& program, const TickClock& clock, Ledger& ledger,
                               const ProfileOptions& options, const StopSignal& stop)
    : program_(program),
      clock_(clock),
      ledger_(ledger),
      stop_(stop),
      number_(options.number),
      least_ns_(static_cast<int64_t>(options.min_repeat_ms * 1e6)) {}

void IsolatingProbe::OnCall(const CallEvent& event, FunctionRef<void()> run) {
  if (event.op == nullptr) {  // A branch can be decided only once.
    const int64_t start = clock_.Now();
    run();
    return ledger_.Charge(event.call, static_cast<double>(clock_.Now() - start), 1);
  }
  if (RunsOnDevice(program_.calls[event.call])) {  // Its time arrives as device spans.
    for (int64_t i = 0; i < number_; ++i) {
      stop_.Check();
      run();
    }
    return ledger_.Charge(event.call, 0, 1);
  }

  const bool restores = SaveOperands(event);
  run();  // Warms the caches.
  const int64_t until = SteadyNanoseconds() + least_ns_;
  int64_t ticks = 0;
  int64_t repeats = 0;
  do {
    ticks += TimeRepeats(event, run, restores);
    repeats += number_;
    stop_.Check();
  } while (SteadyNanoseconds() < until && repeats < kMostIsolatedRepeats);
  ledger_.Charge(event.call, static_cast<double>(ticks) / static_cast<double>(repeats), 1);
}

void IsolatingProbe::OnDeviceSpan(const DeviceSpan& span) {
  if (!RunsOnDevice(program_.calls[span.call])) return;
  const auto nanoseconds = static_cast<double>(std::max<int64_t>(span.end_ns - span.start_ns, 0));
  ledger_.Charge(span.call, nanoseconds / static_cast<double>(number_), 0);
}

int64_t IsolatingProbe::TimeRepeats(const CallEvent& event, FunctionRef<void()> run,
                                    bool restores) const {
  const int64_t batch = restores ? 1 : 16;
  int64_t ticks = 0;
  for (int64_t left = number_; left > 0; left -= batch) {
    stop_.Check();
    if (restores) RestoreOperands(event);
    const int64_t start = clock_.Now();
    for (int64_t i = std::min(left, batch); i > 0; --i) run();
    ticks += clock_.Now() - start;
  }
  return ticks;
}

bool IsolatingProbe::SaveOperands(const CallEvent& event) {
  const Operation& op = *event.op;
  overwritten_ = {};
  saved_shapes_.clear();
  if (op.def->bound != nullptr) {
    for (const TensorView& output : op.outputs) saved_shapes_.push_back(output.shape);
  }
  if (!op.outputs.empty() && op.output(0).data != nullptr && !op.def->is_view) {
    const bool in_place = std::any_of(op.inputs.begin(), op.inputs.end(), [&op](const auto& input) {
      return input.data == op.output(0).data;
    });
    if (in_place) overwritten_ = BytesSpanned(op.output(0), event.rows);
  }
  saved_bytes_.assign(overwritten_.begin(), overwritten_.end());
  return !saved_bytes_.empty() || !saved_shapes_.empty();
}

void IsolatingProbe::RestoreOperands(const CallEvent& event) const {
  std::copy(saved_bytes_.begin(), saved_bytes_.end(), overwritten_.begin());
  for (size_t i = 0; i < saved_shapes_.size(); ++i) event.op->outputs[i].shape = saved_shapes_[i];
}

}  // namespace lamina
