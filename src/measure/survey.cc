#include "measure/survey.h"

#include <algorithm>

#include "ops/forms/attention_layout.h"

namespace lamina {
namespace {

bool SharesData(const TensorView& tensor, std::span<const TensorView> others) {
  return tensor.data != nullptr &&
         std::any_of(others.begin(), others.end(),
                     [&tensor](const TensorView& other) { return other.data == tensor.data; });
}

// Of a table of rotations, a call reads only its positions' rows.
int64_t BytesRead(const Operation& op, size_t input, int64_t bytes) {
  const bool is_table = op.def != nullptr && op.def->name == "RotaryEmbedding" &&
                        op.has_input(kRotaryPositions) &&
                        (input == kRotaryCos || input == kRotarySin);
  if (!is_table || bytes == 0) return bytes;
  const int64_t rows = op.inputs[input].shape[0];
  return bytes / rows * std::min(rows, op.input(kRotaryPositions).count());
}

}  // namespace

SurveyProbe::SurveyProbe(const ProgramDef& program, bool instructions)
    : program_(program), instructions_(instructions), seen_(program.calls.size()) {}

void SurveyProbe::OnCall(const CallEvent& event, FunctionRef<void()> run) {
  run();  // First, since some output shapes are known only afterwards.
  ++events_;
  CallSamples& seen = seen_[event.call];
  ++seen.strips;
  seen.workspace_bytes = std::max<int64_t>(seen.workspace_bytes, std::ssize(event.workspace));
  seen.live_bytes = std::max(seen.live_bytes, event.live_bytes);
  if (event.op != nullptr) Note(program_.calls[event.call], *event.op, seen);
}

void SurveyProbe::Note(const Call& call, const Operation& op, CallSamples& seen) const {
  const bool works = call.variant != nullptr && !AllOutputsEmpty(op);
  const double flops = works ? Flops(*call.variant, op) : 0;
  // An operator without arithmetic only picks or moves elements. It reads no more of an input
  // than it writes, as with Gather's table, and leaves alone what is already in place.
  const bool only_moves = flops == 0;
  int64_t output_bytes = 0;
  int64_t written_bytes = 0;
  for (const TensorView& output : op.outputs) {
    if (!output.present()) continue;
    output_bytes = CheckedAdd(output_bytes, output.size_bytes());
    if (!only_moves || !SharesData(output, op.inputs)) written_bytes += output.size_bytes();
  }

  int64_t io_bytes = output_bytes;
  int64_t constant_bytes = 0;
  auto moved_bytes = static_cast<double>(written_bytes);
  for (size_t i = 0; i < std::min(op.inputs.size(), call.inputs.size()); ++i) {
    const bool repeated = i < 16 && SharesData(op.inputs[i], op.inputs.first(i));
    if (!op.inputs[i].present() || repeated) continue;
    const TensorDef& tensor = program_.tensors[call.inputs[i]];
    const int64_t bytes =
        tensor.is_constant ? std::ssize(tensor.data.bytes) : op.inputs[i].size_bytes();
    int64_t& sum = tensor.is_constant ? constant_bytes : io_bytes;
    sum = CheckedAdd(sum, bytes);
    moved_bytes +=
        static_cast<double>(only_moves ? std::min(bytes, written_bytes) : BytesRead(op, i, bytes));
  }

  if (op.def->traffic_bytes != nullptr) {
    if (const auto bytes = op.def->traffic_bytes(op)) moved_bytes = static_cast<double>(*bytes);
  }

  seen.flops += flops;
  seen.moved_bytes += works ? moved_bytes : 0;
  seen.constant_bytes = constant_bytes;
  if (io_bytes < seen.io_bytes || op.outputs.empty()) return;
  seen.io_bytes = io_bytes;
  seen.output_shape = op.outputs[0].shape;
}

double SurveyProbe::largest_working_set() const {
  double largest = 0;
  for (const CallSamples& seen : seen_) {
    if (seen.strips > 0) largest = std::max(largest, seen.moved_bytes / seen.strips);
  }
  return largest;
}

void SurveyProbe::Describe(CallSamples& samples) const {
  const CallSamples& seen = seen_[samples.call];
  if (seen.strips == 0) {
    samples.output_shape = Shape::UnknownRank();
    return;
  }
  samples.flops = seen.flops / seen.strips * samples.calls;
  samples.moved_bytes = seen.moved_bytes / seen.strips * samples.calls;
  samples.output_shape = seen.output_shape;
  samples.workspace_bytes = seen.workspace_bytes;
  samples.io_bytes = seen.io_bytes;
  samples.constant_bytes = seen.constant_bytes;
  samples.live_bytes = seen.live_bytes;
}

}  // namespace lamina
