// Sweeps are written in Python. The command reads the flags, and then becomes an interpreter that
// runs lamina._sweep.command.

#include "base/error.h"
#include "base/process/python.h"
#include "cli/commands.h"
#include "cli/output.h"

namespace lamina::cli {
namespace {

constexpr const char* kHowToGetPython =
    "sweeps need Lamina's Python package: run `pip install lamina`, or `pip install .` in Lamina's "
    "sources. If python3 is not the interpreter that has it, name that in LAMINA_PYTHON";

// Nothing is imported from the working directory.
constexpr const char* kStartSweepModule = R"(import sys
sys.path[:] = filter(None, sys.path)
try:
    from lamina._sweep.command import main
except ImportError as error:
    sys.stderr.write("error: %s (%s: %s)\n" % (sys.argv[1], sys.executable, error))
    sys.exit(3)
sys.exit(main(sys.argv[2:]))
)";

[[noreturn]] void HandOverToPython(std::vector<std::string> fields, const Invocation& invocation,
                                   const Output& output,
                                   std::optional<std::string_view> input = std::nullopt) {
  fields.insert(fields.begin(), {"-c", kStartSweepModule, kHowToGetPython});
  fields.push_back(fmt::format("format={}", FormatName(output.options().format)));
  fields.push_back("output=" + invocation.arguments.Text("--output"));
  ThrowUnsupported("{} ({})", kHowToGetPython, BecomePython(std::move(fields), input));
}

Output SweepOutput(const Invocation& invocation) {
  return {invocation, {Format::kTable, Format::kJson, Format::kCsv, Format::kHtml}};
}

}  // namespace

ExitStatus SweepCommand(const Invocation& invocation) {
  const Arguments& arguments = invocation.arguments;
  const Output output = SweepOutput(invocation);
  std::vector<std::string> fields = {"command=sweep", "path=" + arguments.Text("SWEEP")};
  for (const std::string name : {"store", "scheduler", "baseline"}) {
    const std::string flag = "--" + name;
    // As from a variable that a nightly script left unset.
    if (arguments.Has(flag) && arguments.Text(flag).empty()) ThrowInvalid("{} is empty", flag);
    fields.push_back(fmt::format("{}={}", name, arguments.Text(flag)));
  }
  if (arguments.Has("--fresh")) fields.emplace_back("fresh=true");
  if (const std::optional<double> limit = arguments.Percent("--fail-above")) {
    if (!arguments.Has("--baseline")) ThrowInvalid("--fail-above needs --baseline STORE");
    fields.push_back(fmt::format("fail_above={}", *limit));
  }
  HandOverToPython(std::move(fields), invocation, output);
}

void ShowSweep(const Invocation& invocation, std::string_view json) {
  HandOverToPython({"command=show"}, invocation, SweepOutput(invocation), json);
}

}  // namespace lamina::cli
