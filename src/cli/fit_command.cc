#include <filesystem>

#include "base/error.h"
#include "base/file.h"
#include "cli/model_job.h"
#include "cli/output.h"
#include "lamina/fit.h"

namespace lamina::cli {
namespace {

// 0.97 could be meant as a fraction or as a percentage.
std::optional<double> ReadShare(const Arguments& arguments, std::string_view option) {
  const std::optional<double> share = arguments.Percent(option);
  const std::string text = arguments.Text(option);
  if (share > 0 && share <= 0.01 && text.find('%') == std::string::npos) {
    ThrowInvalid("{} is '{}'; write it as a percentage, such as {:g}%", option, text, *share * 1e4);
  }
  return share;
}

Format FormatOfReportFile(const std::string& path) {
  for (const Format format : {Format::kJson, Format::kCsv, Format::kHtml}) {
    if (path.ends_with(fmt::format(".{}", FormatName(format)))) return format;
  }
  return Format::kTable;
}

// A fit takes minutes, so a file that cannot be written must be found out first.
void CheckFilesToWrite(const Arguments& arguments) {
  std::map<std::filesystem::path, std::string_view> options;
  for (const std::string_view option : {"--output", "--report", "--save-onnx"}) {
    if (!arguments.Has(option)) continue;
    CheckOutputPath(arguments, option);
    std::error_code unknown;
    const std::string path = arguments.Text(option);
    const auto [earlier, is_new] = options.emplace(
        std::filesystem::weakly_canonical(std::filesystem::absolute(path, unknown), unknown),
        option);
    if (!is_new && !unknown) ThrowInvalid("{} and {} both name {}", earlier->second, option, path);
  }
}

}  // namespace

ExitStatus FitCommand(const Invocation& invocation) {
  const Arguments& arguments = invocation.arguments;
  const Output output(invocation, {Format::kTable, Format::kJson, Format::kCsv, Format::kHtml},
                      /*path_option=*/"");
  CheckFilesToWrite(arguments);
  if (arguments.Has("--input-sequence")) ThrowInvalid("fit takes its samples from --data");
  FitOptions options{.max_latency_us = arguments.Duration("--max-latency"),
                     .min_agreement = ReadShare(arguments, "--min-agreement"),
                     .max_error = ReadShare(arguments, "--max-error"),
                     .data = arguments.All("--data"),
                     .data_options = ReadDataOptions(invocation)};
  const ModelJob job(invocation, DecoderUse::kRun);
  options.build = job.build_options();
  options.build.control = job.module_options().control;
  if (options.build.decoder) {
    options.decode = job.decode_options();
    if (!arguments.Has("--context")) options.build.context = 0;  // The samples have a say in it.
  }
  options.inputs = job.inputs().values();
  const FitResult result = Fit(job.source(), options);

  // Whatever can fail comes before any file is written.
  const bool saves_onnx = result.fits() && arguments.Has("--save-onnx");
  const std::string onnx = saves_onnx ? result.Onnx() : "";
  if (result.fits() && arguments.Has("--output")) result.program().Save(arguments.Text("--output"));
  if (saves_onnx) WriteFile(arguments.Text("--save-onnx"), onnx);
  if (arguments.Has("--report")) {
    const std::string path = arguments.Text("--report");
    WriteFile(path, result.report().Render({.format = FormatOfReportFile(path)}));
  }
  const ExitStatus status = output.Write(result.report());
  if (result.fits() && !saves_onnx && !arguments.Has("--output")) {
    invocation.console.Note("no program was written; -o model.lam does that");
  }
  return status;
}

}  // namespace lamina::cli
