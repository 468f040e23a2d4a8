// Every command, with its help and the flags that are not in the option table.

#include "base/options/data_options.h"
#include "base/options/decode_options.h"
#include "cli/commands.h"
#include "cli/table_flags.h"

namespace lamina::cli {
namespace {

OptionSpec ModelArgument() {
  return {"MODEL", "", "An .onnx, .tflite or .lam file, or demo:resnet18"};
}

OptionSpec MaxLatencyFlag() {
  return {"--max-latency", "TIME", "Exit with 1 if the median run takes longer, such as 10ms"};
}

// `flags`, then those of the table for `Options`.
template <typename Options>
std::vector<OptionSpec> WithFlagsOf(std::vector<OptionSpec> flags) {
  for (OptionSpec& flag : FlagsOf<Options>()) flags.push_back(std::move(flag));
  return flags;
}

OptionGroup InputOptions() {
  return {
      "Inputs",
      {{"--shape", "NAME=1x3x224x224",
        "The shape of an input that the model leaves open; 1x1..512 plans for a range", true},
       {"--dim", "NAME=N|LO..HI", "The same, for every input dimension with that name", true},
       {"--input", "NAME=FILE",
        "A .npy, .npz, .pb, PNG, JPEG or WAV file, or a number (default: seeded data)", true},
       {"--input-sequence", "NAME=FILE",
        "Each run takes the next slice of an array, frame of a sound or file of a folder", true},
       {"--carry", "OUTPUT=INPUT|auto", "Keep an output as state, which is the next run's input",
        true},
       {"--constant", "NAME=VALUE", "Compile an input in, from a number or a file", true},
       {"--outputs", "A,B", "Make these tensors the outputs, and drop what they do not need"}}};
}

OptionGroup MediaOptions() { return {"Images and sounds", FlagsOf<DataOptions>()}; }

OptionGroup CompilerOptions() { return {"Compiling", FlagsOf<BuildOptions>()}; }

OptionGroup DecodingOptions() { return {"Decoders", FlagsOf<DecodeOptions>()}; }

OptionGroup MachineOptions() {
  std::vector<OptionSpec> flags = WithFlagsOf<ModuleOptions>(
      {{"--remote", "ADDRESS",
        "ssh://[USER@]HOST[:PORT], adb://[SERIAL], tcp://HOST:PORT or exec:COMMAND"},
       {"--key-file", "FILE", "The agent's key, for tcp://"}});
  // One flag sets both the build option and the module option of its name.
  for (const OptionSpec& shared : FlagsOf<BuildOptions>()) {
    std::erase_if(flags, [&](const OptionSpec& flag) { return flag.name == shared.name; });
  }
  return {"Machine", std::move(flags)};
}

OptionGroup FormatOptions(std::string_view formats) {
  return {"Output",
          {{"--format", "FORMAT", formats},
           {"-o,--output", "FILE",
            "Write here, whole or not at all; .json, .csv and .html set the format"}}};
}

std::vector<OptionGroup> ModelOptions(std::vector<OptionSpec> own, std::string_view formats) {
  return {{"Options", std::move(own)}, FormatOptions(formats), InputOptions(),  MediaOptions(),
          DecodingOptions(),           CompilerOptions(),      MachineOptions()};
}

CommandSpec ProfileSpec() {
  return {"profile",
          "Time and memory, layer by layer",
          {ModelArgument()},
          ModelOptions(WithFlagsOf<ProfileOptions>(
                           {{"--by", "GROUP",
                             "kernel (the default), op, module, block, function or instruction"},
                            {"--top", "N", "Show the N slowest rows, and sum up the rest"},
                            {"--module-depth", "N", "Parts of a layer's path that name its module"},
                            MaxLatencyFlag()}),
                       "table (the default), json, csv, trace or html"),
          R"(Examples:
  lamina profile demo:resnet18
  lamina profile bert.onnx --shape input_ids=1x128 --by op
  lamina profile decoder.onnx --context 2048 --cache-type float16
  lamina profile model.onnx --remote ssh://pi@board -o profile.html)"};
}

CommandSpec BenchSpec() {
  return {"bench",
          "Whole-model latency",
          {ModelArgument()},
          ModelOptions(WithFlagsOf<BenchOptions>({MaxLatencyFlag()}),
                       "table (the default), json or csv"),
          R"(Examples:
  lamina bench model.lam --threads 1 --min-repeat-ms 200
  lamina bench vad.onnx --input-sequence input=frames.npy --carry stateN=state --period-ms 32)"};
}

CommandSpec MemorySpec() {
  return {"memory",
          "The memory plan, without running",
          {ModelArgument()},
          ModelOptions({{"--top", "N", "Show only the N kernels with the most live bytes"}},
                       "table (the default), json, csv or html"),
          R"(A model with a size that has no bound has no plan, so one run is measured instead.

Examples:
  lamina memory model.onnx --threads 1 --top 10
  lamina memory bert.onnx --shape input_ids=1x1..512
  lamina memory model.onnx --memory-budget 1.5MiB -o plan.html)"};
}

CommandSpec InferenceSpec() {
  return {
      "run",
      "One inference, or one for each slice of a sequence",
      {ModelArgument()},
      ModelOptions(
          {{"--top-k", "N", "List the N largest elements of each output, as a classifier's answer"},
           {"--output-dir", "DIR", "Write output_0.npy, output_1.npy, ... here"},
           {"--dump-root", "DIR", "Write every kernel's outputs here, with index.json"},
           {"--tvm-dump", "", "Add the three files of TVM's debug executor to the dump"},
           SpecOf(kPeriodOption)},
          "table (the default), json or csv"),
      R"(Over a sequence, each output file holds all the runs, stacked on a new first axis.

Examples:
  lamina run model.onnx --input data=image.npy --output-dir results
  lamina run model.onnx --input cat.jpg --image-mean imagenet --top-k 5
  lamina run vad.onnx --input-sequence input=frames.npy --input sr=16000 --carry stateN=state)"};
}

CommandSpec CompileSpec() {
  return {
      "compile",
      "Compile to a .lam file",
      {ModelArgument()},
      {{"Options", {{"-o,--output", "FILE", "The .lam file to write"}}},
       InputOptions(),
       MediaOptions(),
       DecodingOptions(),
       CompilerOptions(),
       MachineOptions()},
      R"(Inputs give only their shapes. With --remote, the agent's machine gives the target and threads.

Examples:
  lamina compile model.onnx -o model.lam
  lamina compile model.onnx --target aarch64 --threads 4 --shape data=1x3x224x224 -o model.lam)"};
}

CommandSpec FitSpec() {
  return {
      "fit",
      "Quantise and plan a model so that it meets limits on time, memory and error",
      {ModelArgument()},
      {{"Limits (--total-memory is another)",
        {{"--max-latency", "TIME", "The longest that a run may take, such as 10ms"},
         {"--min-agreement", "97%", "The least top-1 agreement with the model as it is"},
         {"--max-error", "2%", "The largest relative L2 error of an output"},
         {"--data", "[NAME=]PATH", "Samples: a folder of images, sounds or tensors, .npy or .npz",
          true}}},
       {"Output",
        {{"-o,--output", "FILE", "The .lam file to write, if it fits"},
         {"--save-onnx", "FILE", "Also write the quantised model as ONNX"},
         {"--report", "FILE", "Also write the report here; .json, .csv and .html set the format"},
         {"--format", "FORMAT", "Of standard output: table (the default), json, csv or html"},
         {"--top", "N", "Show only the N slowest layers"}}},
       InputOptions(),
       MediaOptions(),
       DecodingOptions(),
       CompilerOptions(),
       MachineOptions()},
      R"(Of the programs that fit, it writes the one with the least error; if only error is limited, the
fastest. If nothing fits, the exit status is 1.

Examples:
  lamina fit model.onnx --data photos/ --image-mean imagenet --total-memory 16MiB \
      --max-latency 10ms --min-agreement 95% -o model.lam --report fit.html
  lamina fit vad.onnx --data speech/ --constant sr=16000 --carry auto --max-error 2% -o vad.lam)"};
}

CommandSpec InspectSpec() {
  return {
      "inspect",
      "Inputs, outputs, kernels, and what blocks compiling",
      {ModelArgument()},
      ModelOptions({{"--graph-json", "", "Write TVM's graph JSON instead"},
                    {"--metadata", "", "Write the memory section of TVM's metadata.json instead"},
                    {"--bytecode", "", "Write the VM's bytecode instead"}},
                   "table (the default) or json"),
      R"(Examples:
  lamina inspect model.onnx
  lamina inspect model.lam --graph-json -o graph.json)"};
}

CommandSpec CompareSpec() {
  return {"compare",
          "Error layer by layer, against the reference kernels or another model",
          {ModelArgument()},
          ModelOptions(
              {{"--against", "PATH", "Another model or a dump folder (needed for a .lam)"},
               {"--tolerance", "X", "Largest error over largest value that passes (default: 1e-3)"},
               {"--top", "N", "Show only the N layers with the most error of their own"}},
              "table (the default), json or csv"),
          R"(Examples:
  lamina compare model.onnx --input data=image.npy
  lamina compare int8.onnx --against float.onnx --input-sequence data=images.npy
  lamina compare model.lam --against dump/ --remote ssh://pi@board)"};
}

CommandSpec DiffSpec() {
  return {"diff",
          "What changed between two profiles",
          {{"OLD", "", "A profile written with --format json"}, {"NEW", "", "The one to judge"}},
          {{"Options",
            {{"--fail-above", "5%", "Exit with 1 if time or memory grew by more, beyond noise"},
             {"--top", "N", "Show only the N largest changes"}}},
           FormatOptions("table (the default), json or csv")},
          R"(Example:
  lamina diff old.json new.json --fail-above 5%)"};
}

CommandSpec ShowSpec() {
  return {"show",
          "Render a saved report again",
          {{"REPORT", "", "A file that any command wrote with --format json"}},
          {{"Options",
            {{"--by", "GROUP", "For a profile: kernel, op, module, block, function or instruction"},
             {"--top", "N", "Show only N rows, as the report's own command would"},
             {"--module-depth", "N", "Parts of a layer's path that name its module"}}},
           FormatOptions("table (the default), or any other that the report's command has")},
          R"(Examples:
  lamina show old.json --by op --top 5
  lamina show old.json -o profile.html)"};
}

CommandSpec SweepSpec() {
  return {"sweep",
          "Measure every model on every machine, with every combination of options",
          {{"SWEEP", "", "A TOML file that lists models, machines and [options]"}},
          {{"Options",
            {{"--store", "FILE", "The SQLite file for results (default: beside SWEEP, as .sqlite)"},
             {"--fresh", "", "Measure again what the store already has"},
             {"--scheduler", "ADDRESS", "Run the jobs on this Dask cluster"},
             {"--baseline", "STORE", "Compare with the results in another store"},
             {"--fail-above", "5%", "Exit with 1 if time or memory grew by more, beyond noise"}}},
           FormatOptions("table (the default), json, csv or html")},
          R"(It needs Lamina's Python package. The exit status is 1 if a job failed or regressed.

A sweep file:
  models = ["models/*.onnx"]
  machines = ["local", "ssh://pi@board"]
  [options]
  threads = [1, 2]

Examples:
  lamina sweep lab.toml --store release.sqlite -o lab.html
  lamina sweep lab.toml --fresh --baseline release.sqlite --fail-above 5%)"};
}

CommandSpec PlanSpec() {
  return {"plan",
          "Pack buffers with known lifetimes into one arena",
          {{"BUFFERS", "", "A CSV file with the columns id, lower, upper and size"}},
          {{"Options", {{"--capacity", "SIZE", "Exit with 1 unless the buffers fit in this much"}}},
           FormatOptions("csv (the default), table or json")},
          R"(Example:
  lamina plan buffers.csv --capacity 1048576 -o packed.csv)"};
}

CommandSpec KeygenSpec() {
  return {"keygen",
          "Make a key for an agent that listens on a network",
          {{"FILE", "", "The key file to create"}},
          {},
          R"(Example:
  lamina keygen board.key
  lamina-agent --listen 0.0.0.0:9190 --key-file board.key      (on the board)
  lamina profile decoder.onnx --context 2048 --cache-type float16
  lamina profile model.onnx --remote tcp://board:9190 --key-file board.key)"};
}

}  // namespace

CommandSpec ToolSpec() {
  return {
      .name = "lamina",
      .summary =
          "Compiles and runs ONNX and TFLite models, and accounts for time and memory by layer",
      .footer =
          R"(Start with 'lamina profile demo:resnet18'. 'lamina COMMAND --help' lists a command's options.

Exit status: 0 success; 1 a check failed; 2 invalid usage or input, or over a limit;
3 valid but unsupported; 4 device or connection failure, or time-out.)"};
}

std::vector<Command> AllCommands() {
  return {{ProfileSpec(), ProfileCommand}, {BenchSpec(), BenchCommand},
          {MemorySpec(), MemoryCommand},   {InferenceSpec(), InferenceCommand},
          {CompileSpec(), CompileCommand}, {FitSpec(), FitCommand},
          {InspectSpec(), InspectCommand}, {CompareSpec(), CompareCommand},
          {DiffSpec(), DiffCommand},       {ShowSpec(), ShowCommand},
          {SweepSpec(), SweepCommand},     {PlanSpec(), PlanCommand},
          {KeygenSpec(), KeygenCommand}};
}

}  // namespace lamina::cli
