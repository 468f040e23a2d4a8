#include <algorithm>
#include <cstring>
#include <thread>

#include "api/folders.h"
#include "api/seeded_inputs.h"
#include "base/error.h"
#include "lamina/debug.h"
#include "report/outputs_report.h"
#include "session/module_impl.h"

namespace lamina {
namespace {

// One output's value in each run.
using OutputFrames = std::vector<Tensor>;

std::vector<OutputFrames> RunAllFrames(Module& module, const RunOptions& options) {
  if (!(options.period_ms >= 0)) ThrowInvalid("period_ms must be at least 0");
  const std::chrono::duration<double, std::milli> period(std::min(options.period_ms, 1e9));
  const int64_t frame_count = module.sequence_length();

  std::vector<OutputFrames> outputs(module.program().outputs().size());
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
    for (size_t i = 0; i < outputs.size(); ++i) {
      outputs[i].push_back(module.GetOutput(static_cast<int>(i)));
    }
  }
  return outputs;
}

// The frames along a new first axis, or nothing if their shapes differ.
std::optional<Tensor> StackFrames(const OutputFrames& frames) {
  const Tensor& first = frames.front();
  Shape shape{std::ssize(frames)};
  for (const int64_t dim : first.shape()) shape.push_back(dim);
  const auto differs = [&](const Tensor& frame) { return frame.shape() != first.shape(); };
  if (std::any_of(frames.begin(), frames.end(), differs)) return std::nullopt;
  Tensor stack = Tensor::Uninitialized(first.dtype(), shape);
  auto* next = static_cast<std::byte*>(stack.data());
  for (const Tensor& frame : frames) {
    std::memcpy(next, frame.data(), frame.size_bytes());
    next += frame.size_bytes();
  }
  return stack;
}

std::vector<NamedOutput> NameOutputs(const Program& program,
                                     const std::vector<OutputFrames>& outputs, bool is_sequence) {
  std::vector<NamedOutput> named;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::string& name = program.outputs()[i].name;
    const std::optional<Tensor> whole = is_sequence ? StackFrames(outputs[i]) : outputs[i].front();
    if (whole) {
      named.push_back({name, *whole, fmt::format("output_{}.npy", i)});
      continue;
    }
    for (size_t frame = 0; frame < outputs[i].size(); ++frame) {
      named.push_back(
          {name, outputs[i][frame], fmt::format("output_{}_frame_{:04}.npy", i, frame)});
    }
  }
  return named;
}

}  // namespace

Report RunAndReport(Module& module, const RunOptions& options) {
  const std::string& folder = options.output_dir;
  if (!folder.empty()) MakeFolders(folder);

  RunReport report{.model = module.program().name(), .runs = module.sequence_length()};
  const bool is_sequence = !module.impl().inputs().feed().sequences.empty();
  const std::vector<OutputFrames> frames = RunAllFrames(module, options);
  for (NamedOutput& named : NameOutputs(module.program(), frames, is_sequence)) {
    named.file = folder.empty() ? "" : JoinPath(folder, named.file);
    if (!folder.empty()) WriteNpy(named.file, named.value);
    report.outputs.push_back(SummarizeOutput(named));
  }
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
