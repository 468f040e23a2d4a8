#include <algorithm>
#include <cstring>
#include <thread>

#include "api/folders.h"
#include "api/seeded_inputs.h"
#include "base/error.h"
#include "cli/model_job.h"
#include "cli/output.h"
#include "lamina/debug.h"
#include "report/outputs_report.h"
#include "session/module_impl.h"
#include "session/tensor_conversion.h"

namespace lamina::cli {
namespace {

// One output's value in each run.
using OutputFrames = std::vector<Tensor>;

std::vector<OutputFrames> RunAllFrames(const Invocation& invocation, Module& module) {
  const Arguments& arguments = invocation.arguments;
  const std::string dump_root = arguments.Text("--dump-root");
  const DumpOptions dump_options{arguments.Has("--tvm-dump")};
  const std::chrono::duration<double, std::milli> period(
      std::min(arguments.Amount("--period-ms").value_or(0), 1e9));
  const int64_t frame_count = module.sequence_length();

  std::vector<OutputFrames> outputs(module.program().outputs().size());
  const auto start = std::chrono::steady_clock::now();
  for (int64_t frame = 0; frame < frame_count; ++frame) {
    std::this_thread::sleep_until(start + period * frame);
    if (dump_root.empty()) {
      module.Run();
    } else {
      RunAndDump(module, dump_root, dump_options);
    }
    invocation.console.Progress("Running", frame + 1, frame_count);
    const bool is_last = frame + 1 == frame_count;  // Its outputs stay in place, and need no copy.
    for (size_t i = 0; i < outputs.size(); ++i) {
      const TensorView& value = module.impl().outputs()[i];
      outputs[i].push_back(is_last ? Tensor::Borrow(value.dtype, value.shape, value.data)
                                   : DenseCopy(value));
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

ExitStatus InferenceCommand(const Invocation& invocation) {
  const Arguments& arguments = invocation.arguments;
  const Output output(invocation, {Format::kTable, Format::kJson, Format::kCsv});
  if (arguments.Has("--tvm-dump") && !arguments.Has("--dump-root")) {
    ThrowInvalid("--tvm-dump needs --dump-root DIR");
  }
  const ModelJob job(invocation);
  Module module = job.Load(job.Build());
  const std::string folder = arguments.Text("--output-dir");
  if (!folder.empty()) MakeFolders(folder);

  OutputsReport report{.model = module.program().name(), .runs = module.sequence_length()};
  report.outputs = NameOutputs(module.program(), RunAllFrames(invocation, module),
                               arguments.Has("--input-sequence"));
  for (NamedOutput& named : report.outputs) {
    named.file = folder.empty() ? "" : JoinPath(folder, named.file);
    if (!folder.empty()) WriteNpy(named.file, named.value);
  }
  DescribeSeededInputs(module, report.notes, report.warnings);
  for (const std::string& note : report.notes) invocation.console.Note(note);
  for (const std::string& warning : report.warnings) invocation.console.Warning(warning);
  output.Write(Render(report, output.options()));
  return kExitSuccess;
}

}  // namespace lamina::cli
