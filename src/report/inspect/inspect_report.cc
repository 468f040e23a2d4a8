#include "report/inspect/inspect_report.h"

#include <algorithm>
#include <map>

#include "report/call_facts.h"
#include "session/program_impl.h"
#include "text/text_table.h"

namespace lamina {
namespace {

bool AllShapesKnown(const ProgramDef& program, const std::vector<TensorId>& tensors) {
  return std::all_of(tensors.begin(), tensors.end(), [&](TensorId id) {
    return id == kNoTensor || program.tensors[id].shape.is_static();
  });
}

// Where run-time shapes and control flow start. What merely follows from them is left out.
std::vector<Blocker> FindVmBlockers(const Program& program) {
  std::vector<Blocker> blockers;
  for (const PortInfo& input : program.inputs()) {
    if (input.shape.is_static()) continue;
    if (!input.ranges.empty()) {
      blockers.push_back(
          {Blocker::Kind::kOpenShape,
           fmt::format("input '{}' has the range {}", input.name, DeclaredShape(input))});
      continue;
    }
    blockers.push_back({Blocker::Kind::kOpenShape,
                        fmt::format("input '{}' has the open shape {}; fix it with {}", input.name,
                                    DeclaredShape(input), ExampleShapeOption({input}))});
  }
  const bool inputs_are_static = blockers.empty();
  const ProgramDef& def = program.impl().def();
  std::map<std::pair<Blocker::Kind, std::string>, std::vector<std::string>> layers_by_cause;
  for (const Call& call : def.calls) {
    const auto add = [&](Blocker::Kind kind, std::string_view reason) {
      layers_by_cause[{kind, fmt::format("{} {}", call.op, reason)}].push_back(
          call.provenance.name);
    };
    if (call.def == nullptr) {
      add(Blocker::Kind::kControlFlow, "is control flow");
    } else if (AllShapesKnown(def, call.outputs)) {
      continue;
    } else if (call.def->bound != nullptr) {
      add(Blocker::Kind::kRunTimeShape, "has an output whose size depends on the data");
    } else if (inputs_are_static && AllShapesKnown(def, call.inputs)) {
      add(Blocker::Kind::kRunTimeShape, "takes its output's shape from a run-time value");
    }
  }
  for (const auto& [cause, layers] : layers_by_cause) {
    blockers.push_back({cause.first, cause.second, layers});
  }
  return blockers;
}

std::string PortsTable(const InspectReport& report, const RenderOptions& options) {
  TextTable table({{""}, {"Name", Align::kLeft, 24}, {"Type"}, {"Shape", Align::kLeft, 24}});
  const auto add = [&](const char* role, const std::vector<PortInfo>& ports) {
    for (const PortInfo& port : ports) {
      table.AddRow({{role, Style::kDim},
                    port.name,
                    std::string(DTypeName(port.dtype)),
                    DeclaredShape(port)});
    }
  };
  add("input", report.inputs);
  add("output", report.outputs);
  return report.inputs.empty() && report.outputs.empty()
             ? ""
             : table.Render(options.width, options.color) + "\n";
}

std::string KernelsTable(const InspectReport& report, const RenderOptions& options) {
  if (report.kernels.empty()) return "";
  std::vector<std::string> names;
  bool has_gpu = false;
  for (const InspectedKernel& kernel : report.kernels) {
    names.push_back(kernel.name);
    has_gpu = has_gpu || kernel.device != "cpu";
  }
  names = ShortenNames(names);
  TextTable table({{"Layer", Align::kLeft, 24},
                   {"Operator"},
                   {"Kernel"},
                   {"Device"},
                   {"Type", Align::kLeft, 0, 2},
                   {"Output"},
                   {"Layers", Align::kRight, 0, 1}});
  for (size_t i = 0; i < names.size(); ++i) {
    const InspectedKernel& kernel = report.kernels[i];
    table.AddRow({names[i],
                  kernel.op,
                  {kernel.kernel, kernel.kernel == "reference" ? Style::kYellow : Style::kDim},
                  has_gpu ? kernel.device : "",
                  kernel.output_dtype,
                  kernel.output_shape,
                  std::to_string(kernel.layers.size())});
  }
  return table.Render(options.width, options.color) + "\n";
}

std::string DeclinedText(const InspectReport& report, const RenderOptions& options) {
  if (report.declined.empty()) return "";
  std::map<std::string, std::vector<std::string>> layers_by_cause;
  for (const DeclinedOptimization& declined : report.declined) {
    layers_by_cause[declined.rewrite + ": " + declined.reason].push_back(declined.layer);
  }
  std::string text = Styled("Declined optimisations", Style::kYellow, options.color) + "\n";
  for (const auto& [cause, layers] : layers_by_cause) {
    text += WrapText("  - ", cause + ": " + Join(layers, ", "), options.width);
  }
  return text + "\n";
}

std::string BlockersText(const InspectReport& report, const RenderOptions& options) {
  if (report.blockers.empty())
    return "No blockers: every operator is supported, and every shape is fixed.\n";
  const std::string_view title = report.executor.empty() ? "Blockers: the model does not compile"
                                                         : "Blockers: the model needs the VM";
  std::string text = Styled(title, Style::kYellow, options.color) + "\n";
  for (const Blocker& blocker : report.blockers) {
    const std::string where = blocker.layers.empty() ? "" : ": " + Join(blocker.layers, ", ");
    text += WrapText("  - ", blocker.reason + where, options.width);
  }
  return text;
}

std::string InspectTable(const InspectReport& report, const RenderOptions& options) {
  std::string text = Styled(TerminalText(report.model), Style::kBold, options.color);
  if (!report.executor.empty()) {
    text += fmt::format(
        ": {} in {} ({} removed), for {} and the {}", Plural(report.layer_count, "layer"),
        Plural(report.kernels.size(), "kernel"), report.removed_layers.size(),
        TerminalText(report.target), report.executor == "vm" ? "VM" : "graph executor");
  }
  return text + "\n\n" + PortsTable(report, options) + KernelsTable(report, options) +
         DeclinedText(report, options) + BlockersText(report, options);
}

}  // namespace

InspectReport InspectProgram(const Program& program) {
  const ProgramDef& def = program.impl().def();
  InspectReport report{.model = def.model_name,
                       .inputs = program.inputs(),
                       .outputs = program.outputs(),
                       .blockers = FindVmBlockers(program),
                       .target = std::string(program.target()),
                       .executor = std::string(program.executor()),
                       .layer_count = std::ssize(def.layers),
                       .removed_layers = AbsentLayers(def)};
  for (const DeclinedRewrite& declined : def.declined) {
    report.declined.push_back({declined.layer, declined.rewrite, declined.reason});
  }
  std::vector<bool> is_alias(def.calls.size(), def.executor == ExecutorKind::kGraph);
  if (def.plan) {
    for (const Step& step : def.plan->steps) is_alias[step.call] = false;
  }
  const std::vector<std::string> names = DistinctCallNames(def);
  for (size_t id = 0; id < names.size(); ++id) {
    const Call& call = def.calls[id];
    const DType dtype =
        call.outputs.empty() ? DType::kUndefined : def.tensors[call.outputs[0]].dtype;
    report.kernels.push_back({names[id], call.op, KernelLabel(call, is_alias[id]),
                              std::string(DeviceName(DeviceOfCall(call))),
                              def.functions[call.function].name, std::string(DTypeName(dtype)),
                              OutputShapeText(def, call), call.provenance.layers});
  }
  return report;
}

std::string Render(const InspectReport& report, const RenderOptions& options) {
  if (options.format == Format::kTable) return InspectTable(report, options);
  if (options.format == Format::kJson) return InspectJson(report);
  ThrowNoSuchFormat("an inspection", options.format, "table or json");
}

}  // namespace lamina
