#include <algorithm>

#include "api/decoder/build_decoder.h"
#include "api/decoder/fit_context.h"
#include "api/port_names.h"
#include "api/source_impl.h"
#include "base/error.h"
#include "base/options/option_spelling.h"
#include "base/options/option_table.h"
#include "base/stop_signal.h"
#include "base/tensor/dim_ranges.h"
#include "base/tensor/mapped_tensors.h"
#include "base/tensor/tensor_view.h"
#include "compiler/compile.h"
#include "program/bounded/pack_vm_plan.h"
#include "program/format/program_file.h"
#include "program/plan/plan_arena.h"
#include "program/plan/total_memory.h"
#include "session/module_impl.h"
#include "session/tensor_conversion.h"
#include "tune/tune.h"

namespace lamina {
namespace {

DeviceKind ParseDeviceKind(std::string_view name) {
  for (const DeviceKind device : {DeviceKind::kCpu, DeviceKind::kOpenCl}) {
    if (name == DeviceName(device)) return device;
  }
  ThrowInvalid("unknown device '{}'; choose cpu or opencl", name);
}

void CheckPrecision(const BuildOptions& options) {
  if (options.precision.empty() || options.precision == "float32") return;
  const std::string given = SpellOption("precision", options.precision);
  if (options.precision != "bfloat16" && options.precision != "float16")
    ThrowInvalid("{} is unknown; choose float32, bfloat16 or float16", given);
  if (options.exact) ThrowInvalid("{} cannot be used with {}", given, SpellOption("exact"));
}

CompileOptions ToCompileOptions(const Source& source, const BuildOptions& options) {
  CheckOptions(options);
  Backend& machine = options.machine.backend();
  const Loadable loadable = machine.LoadableOf(source.impl().registry);
  CompileOptions compile{
      .registry = loadable.registry, .newest_format = loadable.newest_format, .asked = options};
  compile.asked.machine = Machine(nullptr);  // A program must not keep a connection open.
  compile.asked.control = {};                // Nor call back once it has been built.
  const bool is_native = options.target.empty() || options.target == "native";
  compile.processor = is_native ? machine.processor() : Processor::Parse(options.target);
  if (!options.device.empty()) compile.device = ParseDeviceKind(options.device);
  if (!options.executor.empty()) compile.executor = ParseExecutor(options.executor);
  if (options.float16_storage && compile.device != DeviceKind::kOpenCl) {
    ThrowInvalid("float16 storage needs the device opencl");
  }
  compile.half_textures = options.float16_storage;
  compile.shapes = options.shapes;
  compile.shapes.insert(options.assumed_shapes.begin(), options.assumed_shapes.end());
  for (auto& [name, value] : compile.asked.constants) {
    if (!value.defined()) ThrowInvalid("the constant for input '{}' is undefined", name);
    const std::shared_ptr<const WatchedFile> file = FileBehind(value);
    value = WithValidBools(DenseCopy(ViewOf(value)));  // The program outlives the caller's memory.
    if (file != nullptr) file->RequireUnchanged();
    compile.shapes[name] = value.shape();
  }
  compile.threads = options.threads > 0 ? options.threads : static_cast<int>(options.cores.size());
  if (compile.threads == 0) compile.threads = machine.default_threads();
  compile.memory_budget_bytes = options.memory_budget_bytes;
  compile.total_memory_bytes = options.total_memory_bytes;
  compile.packed_sizes_only = options.describe_only;
  CheckPrecision(options);
  compile.prefers_size = options.prefer == "size";
  if (!options.prefer.empty() && !compile.prefers_size && options.prefer != "speed") {
    ThrowInvalid("{} is unknown; choose speed or size", SpellOption("prefer", options.prefer));
  }
  if (AsksForDecoder(options) && !source.is_compiled()) PlanDecoder(source, compile);
  return compile;
}

CompileOptions WithGpuLimits(CompileOptions options, const Machine& machine) {
  if (options.device != DeviceKind::kOpenCl) return options;
  const MachineInfo info = machine.backend().InfoWithGpu();
  if (info.image_width_limit > 0 && info.image_height_limit > 0) {
    options.image_limits = {info.image_width_limit, info.image_height_limit};
  }
  return options;
}

Program CompileSource(const Source& source, const CompileOptions& options) {
  const auto build_twin = [source, options](Twin twin) {
    CompileOptions changed = options;
    changed.memory_budget_bytes.reset();
    changed.total_memory_bytes.reset();
    changed.fuse = options.fuse && twin != Twin::kUnfused;
    changed.reference_kernels = twin == Twin::kReference;
    return CompileSource(source, changed);
  };
  std::unique_ptr<Model> model = source.impl().TakeGraph();
  InputHints hints{model->image_size, options.asked.assumed_shapes, model->inputs_with_defaults};
  std::erase_if(hints.assumed_shapes,
                [&](const auto& entry) { return options.asked.shapes.contains(entry.first); });
  hints.build_with_input = [source, options](const std::string& name) {
    CompileOptions changed = options;
    changed.fed_defaults.push_back(name);
    return CompileSource(source, changed);
  };
  hints.build_decoder = [source, options] {
    CompileOptions changed = options;
    PlanDecoder(source, changed);
    return CompileDecoder(source, changed, CompileSource);
  };
  if (options.decoder) {
    hints.find_longest_context = [source, options](int64_t estimate, int64_t per_token) {
      return FindLongestContext(source, options, CompileSource, estimate, per_token);
    };
  }
  const SourceFiles& files = *source.impl().files;
  std::optional<Program> program;
  files.WhileUnchanged([&] {
    ProgramDef def = Compile(std::move(model), options);
    if (!options.packed_sizes_only) files.Detach(def);
    for (const Port& input : def.inputs) {
      std::erase_if(hints.inputs_with_defaults,
                    [&](const PortInfo& port) { return port.name == input.name; });
    }
    // An agent that knows no state in a program can still be told to carry.
    std::vector<State> unsaved;
    if (options.newest_format < kFirstFormatWithState) unsaved.swap(def.states);
    program = WithStates(MakeProgram(std::move(def), build_twin, std::move(hints)), unsaved);
  });
  PollStop();  // A pass may have taken the error for one of the model's.
  return *std::move(program);
}

// Gives `compile` the measured times, and returns a summary of what they change.
std::string TuneKernels(const Source& source, const BuildOptions& options,
                        CompileOptions& compile) {
  Tuning tuning;
  source.impl().files->WhileUnchanged([&] {
    tuning = Tune(OptimizeAndLower(source.impl().TakeGraph(), compile), compile, options.machine,
                  options.control);
  });
  compile.measured_times = std::move(tuning.times);
  return tuning.summary;
}

void CheckBudgetOfCompiled(const Program& program, const BuildOptions& options) {
  const ProgramDef& def = program.impl().def();
  if (!program.has_plan()) {
    ThrowInvalid("a memory budget needs a plan, but this program runs on the VM without one");
  }
  const int planned_threads = def.plan ? def.plan->threads : def.vm_plan->threads;
  const int threads = options.threads > 0 ? options.threads : planned_threads;
  const TotalMemory total = def.plan ? PlannedTotal(def, PlanForThreads(def, threads))
                                     : PlannedTotal(def, VmPlanForThreads(def, threads));
  const auto check = [](std::string_view what, int64_t bytes, std::optional<int64_t> budget) {
    if (!budget || bytes <= *budget) return;
    throw BudgetError(
        fmt::format("the program's {} is {}, over the budget of {}; compile the ONNX model with "
                    "that budget to make it fit",
                    what, FormatExactBytes(bytes), FormatBytes(*budget)));
  };
  check("arena", total.arena_bytes, options.memory_budget_bytes);
  check("total", total.total_bytes(), options.total_memory_bytes);
}

bool HasOutgrownItsSource(const ProgramDef& program) {
  const auto has_grown = [](const TensorDef& tensor) {
    return tensor.is_packed && std::ssize(tensor.data.bytes) > ByteSize(tensor.dtype, tensor.shape);
  };
  return ConstantBytes(program) > program.source_constant_bytes.value_or(0) &&
         std::any_of(program.tensors.begin(), program.tensors.end(), has_grown);
}

void CheckOptionsOfCompiled(const Source& source, const BuildOptions& options) {
  const Program& program = *source.impl().program;
  const CompileOptions asked = ToCompileOptions(source, options);
  const ProgramDef& def = program.impl().def();
  const auto refuse = [](std::string_view compiled, std::string_view wanted) {
    ThrowInvalid("the program was compiled for {}; for {}, compile the ONNX model again", compiled,
                 wanted);
  };
  if (!options.target.empty() && asked.processor.target != def.processor.target) {
    refuse(program.target(), TargetName(asked.processor.target));
  }
  if (!options.device.empty() && asked.device != def.device)
    refuse(program.device(), options.device);
  if (!options.precision.empty() && options.precision != DTypeName(def.precision))
    refuse(DTypeName(def.precision), options.precision);
  if (options.tune) refuse("the kernels that it has", "tuning");
  if (options.exact && !def.exact) refuse("speed", "exact arithmetic");
  if (asked.executor == ExecutorKind::kGraph && !def.plan) refuse("the VM", "the graph executor");
  for (const auto& [name, shape] : options.shapes) {
    const PortInfo& input = program.inputs()[FindPort(program.inputs(), name, "input")];
    if (MayBeEqual(input.shape, shape) && IsInRanges(input.ranges, shape)) continue;
    refuse(fmt::format("input '{}' of shape {}", name, DeclaredShape(input)), shape.ToString());
  }
  ApplyRanges(program.inputs(), options.shape_ranges, options.dims);  // Throws if it cannot.
  if (AsksForDecoder(options)) CheckCompiledDecoder(program, options);
  if (!options.constants.empty()) {
    refuse("its own constants", SpellOption("constants"));
  }
  if (!options.outputs.empty() && options.outputs != source.output_names()) {
    refuse(fmt::format("the outputs '{}'", Join(source.output_names(), "', '")), "others");
  }
  if (asked.prefers_size && HasOutgrownItsSource(def)) refuse("speed", "size");
  if (options.memory_budget_bytes || options.total_memory_bytes)
    CheckBudgetOfCompiled(program, options);
}

}  // namespace

Program Build(const Source& whole, const BuildOptions& given) {
  const Source source = whole.WithSignature(given.signature);
  const BuildOptions options = WithOwnPortNames(source, given);
  const StopSignal stop(options.control.timeout_seconds, options.control.interrupted);
  const StopScope polled(stop);
  const std::optional<Program>& compiled = source.impl().program;
  if (!compiled) {
    CompileOptions compile = WithGpuLimits(ToCompileOptions(source, options), options.machine);
    const std::string tuned = options.tune ? TuneKernels(source, options, compile) : "";
    Program program = compile.decoder ? CompileDecoder(source, compile, CompileSource)
                                      : CompileSource(source, compile);
    if (options.tune && options.control.note) options.control.note(tuned);
    return program;
  }
  CheckOptionsOfCompiled(source, options);
  return WithStates(*compiled, PairPorts(compiled->outputs(), compiled->inputs(), options.carry,
                                         options.carry_auto));
}

std::unique_ptr<Model> NormalizedGraph(const Source& whole, const BuildOptions& given) {
  const Source source = whole.WithSignature(given.signature);
  const BuildOptions options = WithOwnPortNames(source, given);
  std::unique_ptr<Model> model = source.impl().TakeGraph();
  source.impl().files->WhileUnchanged([&] {
    BindAndNormalize(*model, ToCompileOptions(source, options));
    source.impl().files->Detach(*model);
  });
  return model;
}

Program BuildUnfused(const Source& whole, const BuildOptions& options) {
  if (whole.is_compiled()) return Build(whole, options);
  const Source source = whole.WithSignature(options.signature);
  CompileOptions compile = ToCompileOptions(source, WithOwnPortNames(source, options));
  compile.fuse = false;
  return CompileSource(source, compile);
}

}  // namespace lamina
