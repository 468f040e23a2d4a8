// Each command turns its options into one call of the public API.

#include "cli/commands.h"

#include <algorithm>

#include "base/error.h"
#include "base/file.h"
#include "base/function_ref.h"
#include "cli/model_job.h"
#include "cli/output.h"
#include "cli/table_flags.h"
#include "lamina/debug.h"

namespace lamina::cli {
namespace {

std::string TvmOrBytecodeText(const Arguments& arguments, const Program& program) {
  if (arguments.Has("--graph-json")) return GraphJson(program);
  return arguments.Has("--metadata") ? MetadataJson(program) : Bytecode(program);
}

// For the reports that are made from a file's text, and so cannot name it in their errors.
Report NamingFiles(const std::string& files, FunctionRef<Report()> make) {
  try {
    return make();
  } catch (const Error& error) {
    RethrowWithContext(error, files);
  }
}

// Reads --max-latency before the measuring, so that a mistake in it costs no wait.
auto LatencyGate(const Arguments& arguments) {
  return [limit_us = arguments.Duration("--max-latency")](const Report& report) {
    return limit_us ? CheckLatency(report, *limit_us) : report;
  };
}

}  // namespace

ExitStatus ProfileCommand(const Invocation& invocation) {
  const Arguments& arguments = invocation.arguments;
  const Output output(invocation,
                      {Format::kTable, Format::kJson, Format::kCsv, Format::kTrace, Format::kHtml});
  const auto gated = LatencyGate(arguments);
  auto options = ReadFlags<ProfileOptions>(arguments);
  options.instructions = output.options().by == GroupBy::kInstruction;
  if (options.instructions && arguments.Text("--executor") == "graph") {
    ThrowInvalid("--by instruction needs the VM, but --executor is graph");
  }
  ModelJob job(invocation, DecoderUse::kRun);
  if (const std::optional<Program> program = job.BuildDecoder()) {
    Decoder decoder(job.Load(*program));
    return output.Write(gated(Profile(decoder, job.decode_options(), options)));
  }
  job.AssumeOpenShapes();
  Module module = job.Load(job.Build(), options.instructions ? "vm" : "");
  return output.Write(gated(Profile(module, options)));
}

ExitStatus BenchCommand(const Invocation& invocation) {
  const Output output(invocation, {Format::kTable, Format::kJson, Format::kCsv});
  const auto gated = LatencyGate(invocation.arguments);
  auto options = ReadFlags<BenchOptions>(invocation.arguments);
  ModelJob job(invocation, DecoderUse::kRun);
  if (const std::optional<Program> program = job.BuildDecoder()) {
    if (!invocation.arguments.Has("--number")) options.number = 1;  // It is a whole generation.
    Decoder decoder(job.Load(*program));
    return output.Write(gated(Bench(decoder, job.decode_options(), options)));
  }
  job.AssumeOpenShapes();
  Module module = job.Load(job.Build());
  return output.Write(gated(Bench(module, options)));
}

ExitStatus MemoryCommand(const Invocation& invocation) {
  const Output output(invocation, {Format::kTable, Format::kJson, Format::kCsv, Format::kHtml});
  ModelJob job(invocation, DecoderUse::kRun);
  const std::optional<Program> decoder = job.BuildDecoder(/*describe_only=*/true);
  job.AssumeOpenShapes();
  const Program program = decoder ? *decoder : job.Describe();
  const std::string& asked = job.build_options().executor;
  const bool runs_on_vm = (asked.empty() ? program.executor() : asked) == "vm";
  if (program.is_static() ? !runs_on_vm : program.has_plan()) {
    return output.Write(PlannedMemory(program, job.build_options().threads));
  }
  Module module = job.Load(job.Build());
  invocation.console.Note(
      "the VM has no memory plan for this program, so these figures are measured by running");
  return output.Write(MeasuredMemory(module));
}

ExitStatus InferenceCommand(const Invocation& invocation) {
  const Arguments& arguments = invocation.arguments;
  const Output output(invocation, {Format::kTable, Format::kJson, Format::kCsv});
  const RunOptions options{.output_dir = arguments.Text("--output-dir"),
                           .dump_root = arguments.Text("--dump-root"),
                           .dump = {arguments.Has("--tvm-dump")},
                           .period_ms = arguments.Amount("--period-ms").value_or(0),
                           .top_k = arguments.Integer("--top-k", 1).value_or(0)};
  if (options.dump.tvm_files && options.dump_root.empty()) {
    ThrowInvalid("--tvm-dump needs --dump-root DIR");
  }
  ModelJob job(invocation, DecoderUse::kRun);
  if (const std::optional<Program> program = job.BuildDecoder()) {
    if (options.top_k > 0)
      ThrowInvalid("--top-k is not for decoders; --output-dir gives every logit");
    Decoder decoder(job.Load(*program));
    return output.Write(RunAndReport(decoder, job.decode_options(), options.output_dir));
  }
  job.AssumeOpenShapes();
  Module module = job.Load(job.Build());
  return output.Write(RunAndReport(module, options));
}

ExitStatus CompileCommand(const Invocation& invocation) {
  const std::string path = invocation.arguments.Text("--output");
  if (path.empty()) ThrowInvalid("compile needs a file to write, as in -o model.lam");
  CheckOutputPath(invocation.arguments);
  ModelJob job(invocation, DecoderUse::kCompile);
  const std::optional<Program> decoder = job.BuildDecoder();
  const Program program = decoder ? *decoder : job.Build();
  program.Save(path);
  if (decoder) {
    invocation.console.Note(fmt::format("wrote {}, for {}: a decoder with a context of {} tokens",
                                        path, program.target(), program.context()));
    return kExitSuccess;
  }
  invocation.console.Note(fmt::format("wrote {}, for {} and the {}", path, program.target(),
                                      program.executor() == "vm" ? "VM" : "graph executor"));
  return kExitSuccess;
}

ExitStatus InspectCommand(const Invocation& invocation) {
  const Arguments& arguments = invocation.arguments;
  const Output output(invocation, {Format::kTable, Format::kJson});
  int other_views = 0;
  for (const std::string_view option : {"--graph-json", "--metadata", "--bytecode"}) {
    other_views += arguments.Has(option) ? 1 : 0;
  }
  if (other_views > 1) ThrowInvalid("choose one of --graph-json, --metadata and --bytecode");
  const ModelJob job(invocation);
  if (!job.build_options().decoder && !job.source().is_compiled() &&
      !job.source().decoder_inputs().empty()) {
    invocation.console.Note("this model is a decoder; --context N shows it compiled as one");
  }
  if (other_views == 1) {
    output.Write(TvmOrBytecodeText(arguments, job.Describe()));
    return kExitSuccess;
  }
  const ExitStatus status = output.Write(Inspect(job.source(), job.build_options()));
  return status == kExitSuccess ? kExitSuccess : kExitUnsupported;
}

ExitStatus CompareCommand(const Invocation& invocation) {
  const Output output(invocation, {Format::kTable, Format::kJson, Format::kCsv});
  const CompareOptions options{invocation.arguments.Text("--against"),
                               invocation.arguments.Amount("--tolerance")};
  ModelJob job(invocation);
  job.AssumeOpenShapes();
  Module module = job.Load(job.Build());
  return output.Write(Compare(module, options));
}

ExitStatus DiffCommand(const Invocation& invocation) {
  const Arguments& arguments = invocation.arguments;
  const Output output(invocation, {Format::kTable, Format::kJson, Format::kCsv});
  const std::optional<double> fail_above = arguments.Percent("--fail-above");
  const SharedBytes before = MapFile(arguments.Text("OLD"));
  const SharedBytes after = MapFile(arguments.Text("NEW"));
  return output.Write(NamingFiles(arguments.Text("OLD") + " against " + arguments.Text("NEW"),
                                  [&] { return Diff(before.text(), after.text(), fail_above); }));
}

ExitStatus ShowCommand(const Invocation& invocation) {
  const Arguments& arguments = invocation.arguments;
  const Output output(invocation,
                      {Format::kTable, Format::kJson, Format::kCsv, Format::kTrace, Format::kHtml});
  const std::string path = arguments.Text("REPORT");
  const Report report = Report::Load(path);
  const auto refuse_unless = [&](std::string_view option, std::vector<std::string> kinds) {
    if (!arguments.Has(option) || std::count(kinds.begin(), kinds.end(), report.kind()) > 0) return;
    ThrowInvalid("{} holds a report from 'lamina {}', and {} is only for those from {}", path,
                 report.kind(), option, Join(kinds, ", "));
  };
  refuse_unless("--by", {"profile"});
  refuse_unless("--module-depth", {"profile"});
  refuse_unless("--top", {"profile", "memory", "compare", "diff", "fit"});
  if (report.kind() == "sweep") ShowSweep(invocation, report.Render({.format = Format::kJson}));
  output.Write(report.Render(output.OptionsFor(report)));
  // The check was made earlier, so it does not decide the exit status again.
  if (!report.failure().empty()) invocation.console.Note("its check failed: " + report.failure());
  return kExitSuccess;
}

ExitStatus PlanCommand(const Invocation& invocation) {
  const Output output(invocation, {Format::kCsv, Format::kTable, Format::kJson});
  const std::optional<int64_t> capacity = invocation.arguments.Bytes("--capacity");
  const std::string path = invocation.arguments.Text("BUFFERS");
  const SharedBytes buffers = MapFile(path);
  const Report report = NamingFiles(path, [&] { return PlanBuffers(buffers.text(), capacity); });
  if (output.options().format != Format::kCsv) return output.Write(report);
  if (!report.failure().empty()) {  // Offsets that do not fit must not be mistaken for an answer.
    invocation.console.Failure(report.failure());
    return kExitCheckFailed;
  }
  invocation.console.Note(report.Render());
  return output.Write(report);
}

ExitStatus KeygenCommand(const Invocation& invocation) {
  const std::string path = invocation.arguments.Text("FILE");
  WriteNewKey(path);
  invocation.console.Note(
      fmt::format("wrote {}; give it to both lamina and lamina-agent as --key-file", path));
  return kExitSuccess;
}

}  // namespace lamina::cli
