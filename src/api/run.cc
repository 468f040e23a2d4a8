#include <algorithm>
#include <thread>

#include "api/output_frames.h"
#include "api/seeded_inputs.h"
#include "base/error.h"
#include "lamina/debug.h"
#include "report/outputs_report.h"
#include "session/module_impl.h"

namespace lamina {
namespace {

// A state that the user did not name is not a result, and so stays on its device.
std::vector<bool> ListedOutputs(const Program& program) {
  std::vector<bool> is_listed(program.outputs().size(), true);
  for (const State& state : program.impl().states) is_listed[state.output] = !state.is_automatic;
  const bool is_all_state = std::count(is_listed.begin(), is_listed.end(), true) == 0;
  if (is_all_state) is_listed.flip();
  return is_listed;
}

void RunAllFrames(Module& module, const RunOptions& options, OutputFrames& outputs) {
  if (!(options.period_ms >= 0)) ThrowInvalid("period_ms must be at least 0");
  const std::chrono::duration<double, std::milli> period(std::min(options.period_ms, 1e9));
  const int64_t frame_count = module.sequence_length();

  const std::vector<bool> is_listed = ListedOutputs(module.program());
  const auto start = std::chrono::steady_clock::now();
  for (int64_t frame = 0; frame < frame_count; ++frame) {
    std::this_thread::sleep_until(start + period * frame);
    if (options.dump_root.empty()) {
      module.Run();
    } else {
      RunAndDump(module, options.dump_root, options.dump);
    }
    if (const auto& progress = module.control().progress)
      progress("Running", frame + 1, frame_count);
    for (int output = 0; output < std::ssize(module.program().outputs()); ++output) {
      if (is_listed[output]) outputs.Add(output, module.impl().output(output));
    }
    module.program().impl().RequireUnchanged();  // An output may be a weight,
    module.impl().inputs().RequireUnchanged();   // or an input.
  }
}

}  // namespace

Report RunAndReport(Module& module, const RunOptions& options) {
  std::vector<std::string> names;
  for (const PortInfo& output : module.program().outputs()) names.push_back(output.name);
  const bool is_sequence = !module.impl().inputs().feed().sequences.empty();
  OutputFrames outputs(std::move(names), options.output_dir, is_sequence, options.top_k);
  RunAllFrames(module, options, outputs);

  RunReport report{.model = module.program().name(),
                   .runs = module.sequence_length(),
                   .outputs = outputs.Finish()};
  DescribeSeededInputs(module, report.notes, report.warnings);
  const Control& control = module.control();
  if (control.note) std::for_each(report.notes.begin(), report.notes.end(), control.note);
  if (control.warning)
    std::for_each(report.warnings.begin(), report.warnings.end(), control.warning);
  // The module said this itself, when it chose the shapes.
  DescribeAssumptions(module.impl().inputs().AssumedOptions(), report.notes);
  return Report::Of(std::move(report));
}

}  // namespace lamina
