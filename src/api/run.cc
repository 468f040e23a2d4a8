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

void RunAllFrames(Module& module, const RunOptions& options, OutputFrames& outputs) {
  if (!(options.period_ms >= 0)) ThrowInvalid("period_ms must be at least 0");
  const std::chrono::duration<double, std::milli> period(std::min(options.period_ms, 1e9));
  const int64_t frame_count = module.sequence_length();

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
      outputs.Add(output, module.impl().outputs()[output]);
    }
    module.program().impl().RequireUnchanged();  // An output may be a weight.
  }
}

}  // namespace

Report RunAndReport(Module& module, const RunOptions& options) {
  std::vector<std::string> names;
  for (const PortInfo& output : module.program().outputs()) names.push_back(output.name);
  const bool is_sequence = !module.impl().inputs().feed().sequences.empty();
  OutputFrames outputs(std::move(names), options.output_dir, is_sequence);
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
