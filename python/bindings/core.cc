// lamina._core: the public C++ API as it is. The Python package gives it its names and defaults.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "cli/command.h"
#include "data.h"
#include "decoder.h"
#include "fit.h"
#include "interpreter.h"
#include "lamina/debug.h"
#include "lamina/version.h"
#include "noted.h"
#include "options.h"
#include "saved_reports.h"
#include "sweep.h"

namespace lamina::python {
namespace {

nb::list DescribePorts(const std::vector<PortInfo>& ports) {
  nb::list described;
  for (const PortInfo& port : ports) {
    nb::list dims;
    for (int axis = 0; axis < port.shape.rank(); ++axis) {
      if (port.shape[axis] >= 0) {
        dims.append(port.shape[axis]);
      } else if (axis < std::ssize(port.dim_names) && !port.dim_names[axis].empty()) {
        dims.append(DecodeText(port.dim_names[axis]));
      } else {
        dims.append(nb::none());
      }
    }
    const nb::object shape = port.shape.has_rank() ? nb::object(nb::tuple(dims)) : nb::none();
    described.append(nb::make_tuple(DecodeText(port.name), DTypeName(port.dtype), shape,
                                    static_cast<int>(port.role), DecodeText(port.alias)));
  }
  return described;
}

nb::list DescribeFunctions(const Program& program) {
  nb::list described;
  for (const FunctionInfo& info : FunctionMetadata(program)) {
    nb::list layers;
    for (const std::string& layer : info.layers) layers.append(DecodeText(layer));
    described.append(nb::make_tuple(DecodeText(info.name), info.device, info.kernel, layers,
                                    info.workspace_bytes, info.io_bytes, info.constant_bytes,
                                    info.live_bytes));
  }
  return described;
}

using NotedModule = Noted<Module>;

BuildOptions InterruptibleBuild(const Machine& machine, const nb::dict& keywords) {
  auto options = OptionsOn<BuildOptions>(machine, keywords);
  options.control.interrupted = SignalHandlerRaised;
  return options;
}

void BindPrograms(nb::module_& core) {
  nb::class_<Source>(core, "Source")
      .def_static("open",
                  [](const nb::bytes& path) {
                    return WithoutGil([file = StringOfBytes(path)] { return Source::Open(file); });
                  })
      .def_static("from_bytes",
                  [](const nb::bytes& bytes) {
                    const std::string_view view(bytes.c_str(), bytes.size());
                    return WithoutGil([&] { return Source::FromBytes(view); });
                  })
      .def("is_compiled", &Source::is_compiled);

  nb::class_<Program>(core, "Program")
      .def_static("load",
                  [](const nb::bytes& path) {
                    return WithoutGil([file = StringOfBytes(path)] { return Program::Load(file); });
                  })
      .def_static(
          "load_copy",
          [](const nb::bytes& path) {
            return WithoutGil([file = StringOfBytes(path)] { return Program::LoadCopy(file); });
          })
      .def_static("from_bytes",
                  [](const nb::bytes& bytes) {
                    const std::string_view view(bytes.c_str(), bytes.size());
                    return WithoutGil([&] { return Program::FromBytes(view); });
                  })
      .def("save",
           [](const Program& self, const nb::bytes& path) {
             WithoutGil([&self, file = StringOfBytes(path)] { self.Save(file); });
           })
      .def("name", [](const Program& self) { return DecodeText(self.name()); })
      .def("inputs", [](const Program& self) { return DescribePorts(self.inputs()); })
      .def("inputs_with_defaults",
           [](const Program& self) { return DescribePorts(self.inputs_with_defaults()); })
      .def("outputs", [](const Program& self) { return DescribePorts(self.outputs()); })
      .def("states",
           [](const Program& self) {
             nb::dict states;
             for (const auto& [input, output] : self.states())
               states[DecodeText(input)] = DecodeText(output);
             return states;
           })
      .def("context", &Program::context)
      .def("target", &Program::target)
      .def("device", &Program::device)
      .def("executor", &Program::executor)
      .def("has_plan", &Program::has_plan)
      .def("functions", DescribeFunctions)
      .def("graph_json", [](const Program& self) { return DecodeText(GraphJson(self)); })
      .def("metadata_json", [](const Program& self) { return DecodeText(MetadataJson(self)); })
      .def("bytecode", [](const Program& self) { return DecodeText(Bytecode(self)); })
      .def("planned_memory", [](const Program& self, int threads) {
        return WithoutGil([&] { return PlannedMemory(self, threads); });
      });

  core.def("build", [](const Source& source, const Machine& machine, const nb::dict& keywords) {
    const BuildOptions options = InterruptibleBuild(machine, keywords);
    return WithoutGil([&] { return Build(source, options); });
  });
  core.def("inspect", [](const Source& source, const Machine& machine, const nb::dict& keywords) {
    const BuildOptions options = InterruptibleBuild(machine, keywords);
    return WithoutGil([&] { return Inspect(source, options); });
  });
}

void BindMachines(nb::module_& core) {
  nb::class_<Machine>(core, "Machine")
      .def(nb::init<>())
      .def("target", &Machine::target)
      .def("threads", &Machine::threads);

  core.def("connect", [](const std::string& address, const std::string& key,
                         const nb::bytes& key_file, double timeout) {
    const ConnectOptions options{StringOfBytes(key_file), key, {timeout, SignalHandlerRaised}};
    return WithoutGil([&] { return Connect(address, options); });
  });
}

void BindReports(nb::module_& core) {
  nb::class_<Report>(core, "Report")
      .def("failure", [](const Report& self) { return DecodeText(self.failure()); })
      .def("render", [](const Report& self, std::string_view format, std::string_view by, int top,
                        int width, bool color) {
        const RenderOptions options{.format = ParseFormat(format),
                                    .by = ParseGroupBy(by),
                                    .top = top,
                                    .width = width,
                                    .color = color};
        return DecodeText(WithoutGil([&] { return self.Render(options); }));
      });
  BindSavedReports(core);
}

void BindRunning(nb::class_<NotedModule>& module) {
  module
      .def("__init__",
           [](NotedModule* self, const Program& program, const Machine& machine,
              const nb::dict& keywords) {
             const auto options = OptionsOn<ModuleOptions>(machine, keywords);
             WithoutGil([&] { new (self) NotedModule(program, options); });
           })
      .def("take_notes", &NotedModule::TakeNotes)
      .def("set_timeout", [](NotedModule& self,
                             double seconds) { self.runner.control().timeout_seconds = seconds; })
      .def("set_input", [](NotedModule& self, std::string_view name,
                           nb::handle value) { self.runner.SetInput(name, TensorOfArray(value)); })
      .def("set_input_sequence",
           [](NotedModule& self, std::string_view name, nb::handle slices) {
             self.runner.SetInputSequence(name, TensorOfArray(slices));
           })
      .def("carry", [](NotedModule& self, std::string_view output,
                       std::string_view input) { self.runner.Carry(output, input); })
      .def("get_state",
           [](NotedModule& self, const std::string& name) {
             return ArrayOfTensor(WithoutGil([&] { return self.runner.GetState(name); }));
           })
      .def("set_state", [](NotedModule& self, std::string_view name,
                           nb::handle value) { self.runner.SetState(name, TensorOfArray(value)); })
      .def("reset_state", [](NotedModule& self) { WithoutGil([&] { self.runner.ResetState(); }); })
      .def("run", [](NotedModule& self) { WithoutGil([&] { self.runner.Run(); }); })
      .def("get_output", [](NotedModule& self, int index) {
        return ArrayOfTensor(WithoutGil([&] { return self.runner.GetOutput(index); }));
      });
}

void BindMeasuring(nb::class_<NotedModule>& module) {
  module
      .def("benchmark",
           [](NotedModule& self, const nb::dict& keywords) {
             const auto options = OptionsFrom<BenchOptions>(keywords);
             const BenchResult result = WithoutGil([&] { return self.runner.Benchmark(options); });
             return nb::make_tuple(result.samples_us, result.number);
           })
      .def("profile",
           [](NotedModule& self, const nb::dict& keywords) {
             const auto options = OptionsFrom<ProfileOptions>(keywords);
             return WithoutGil([&] { return Profile(self.runner, options); });
           })
      .def(
          "measured_memory",
          [](NotedModule& self) { return WithoutGil([&] { return MeasuredMemory(self.runner); }); })
      .def("run_and_dump",
           [](NotedModule& self, const nb::bytes& path, bool tvm_files) {
             const std::string folder = StringOfBytes(path);
             WithoutGil([&] { RunAndDump(self.runner, folder, {tvm_files}); });
           })
      .def("debug_get_output",
           [](NotedModule& self, std::string_view name) {
             return ArrayOfTensor(WithoutGil([&] { return DebugGetOutput(self.runner, name); }));
           })
      .def("compare", [](NotedModule& self, const nb::bytes& against, std::optional<double> limit) {
        const CompareOptions options{StringOfBytes(against), limit};
        return WithoutGil([&] { return Compare(self.runner, options); });
      });
}

int RunCommandLine(const nb::list& arguments) {
  std::vector<std::string> words;
  for (const nb::handle word : arguments) words.push_back(StringOfBytes(nb::cast<nb::bytes>(word)));
  return WithoutGil([&] { return RunCommand(words); });
}

void BindCore(nb::module_& core) {
  // Daemon threads may hold modules at exit, which is no leak worth a user's attention.
  nb::set_leak_warnings(false);
  ConnectToInterpreter();
  SpellOptionsAsKeywords();
  BindReports(core);
  BindPrograms(core);
  BindMachines(core);
  nb::class_<NotedModule> module(core, "Module");
  BindRunning(module);
  BindMeasuring(module);
  BindData(core);
  BindFit(core);
  BindDecoder(core);
  BindSweepSupport(core);
  core.def("options", DescribeOptions);
  core.def("version", Version);
  core.def("run_command", RunCommandLine);
}

}  // namespace
}  // namespace lamina::python

NB_MODULE(_core, core) { lamina::python::BindCore(core); }
