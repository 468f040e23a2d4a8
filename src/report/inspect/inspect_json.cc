#include "report/inspect/inspect_report.h"

namespace lamina {
namespace {

constexpr std::string_view kBlockerKindNames[] = {"unsupported", "open_shape", "control_flow",
                                                  "run_time_shape"};

void ForEachInspectField(auto& report, const auto& visit) {
  visit("model", report.model);
  visit("target", report.target);
  visit("executor", report.executor);
  visit("failure", report.failure);
  visit("layer_count", report.layer_count);
}

void ForEachBlockerField(auto& blocker, const auto& visit) {
  visit("reason", blocker.reason);
  visit("layers", blocker.layers);
}

void ForEachKernelField(auto& kernel, const auto& visit) {
  visit("name", kernel.name);
  visit("op", kernel.op);
  visit("kernel", kernel.kernel);
  visit("device", kernel.device);
  visit("function", kernel.function);
  visit("output_dtype", kernel.output_dtype);
  visit("output_shape", kernel.output_shape);
  visit("layers", kernel.layers);
}

void ForEachDeclinedField(auto& declined, const auto& visit) {
  visit("layer", declined.layer);
  visit("rewrite", declined.rewrite);
  visit("reason", declined.reason);
}

void WritePorts(std::string_view name, const std::vector<PortInfo>& ports, JsonWriter& json) {
  WriteList(name, ports, json, [&json](const PortInfo& port) {
    json.Field("name", port.name).Field("dtype", DTypeName(port.dtype)).Key("shape");
    port.shape.has_rank() ? json.Value(port.shape) : json.Null();
    json.Field("dim_names", port.dim_names);
  });
}

std::vector<PortInfo> ReadPorts(const JsonReader& document, std::string_view name) {
  std::vector<PortInfo> ports;
  document.ReadList(name, [&ports](const JsonReader& read) {
    ports.push_back({.name = read.Get<std::string>("name"),
                     .dtype = ReadDType(read),
                     .shape = ReadShape(read),
                     .dim_names = read.Get<std::vector<std::string>>("dim_names")});
  });
  return ports;
}

// What version 0.1.0 did not store follows from the rest.
void CompleteInspection(InspectReport& report) {
  if (report.executor.empty() && !report.blockers.empty())
    report.failure = report.blockers[0].reason;
  report.layer_count = std::ssize(report.removed_layers);
  for (const InspectedKernel& kernel : report.kernels)
    report.layer_count += std::ssize(kernel.layers);
}

}  // namespace

std::string InspectJson(const InspectReport& report) {
  JsonWriter json;
  const FieldWriter write = {BeginReport(InspectReport::kKind, json)};
  ForEachInspectField(report, write);
  WritePorts("inputs", report.inputs, json);
  WritePorts("outputs", report.outputs, json);
  WriteList("blockers", report.blockers, json, [&](const Blocker& blocker) {
    write("kind", kBlockerKindNames[static_cast<size_t>(blocker.kind)]);
    ForEachBlockerField(blocker, write);
  });
  WriteList("kernels", report.kernels, json,
            [&](const InspectedKernel& kernel) { ForEachKernelField(kernel, write); });
  WriteRemovedLayers(report.removed_layers, json);
  WriteList("declined", report.declined, json,
            [&](const DeclinedOptimization& declined) { ForEachDeclinedField(declined, write); });
  return json.Finish();
}

InspectReport ReadInspectReport(const JsonReader& document) {
  document.Require("blockers");
  InspectReport report = {.inputs = ReadPorts(document, "inputs"),
                          .outputs = ReadPorts(document, "outputs"),
                          .removed_layers = ReadRemovedLayers(document)};
  ForEachInspectField(report, document);
  document.ReadList("blockers", [&](const JsonReader& read) {
    report.blockers.push_back({ReadChoice<Blocker::Kind>(read, "kind", kBlockerKindNames)});
    ForEachBlockerField(report.blockers.back(), read);
  });
  document.ReadList("kernels", [&](const JsonReader& read) {
    ForEachKernelField(report.kernels.emplace_back(), read);
  });
  document.ReadList("declined", [&](const JsonReader& read) {
    ForEachDeclinedField(report.declined.emplace_back(), read);
  });
  if (!document.Has("layer_count")) CompleteInspection(report);
  return report;
}

void Validate(const InspectReport& report) {
  for (const std::vector<PortInfo>* ports : {&report.inputs, &report.outputs}) {
    for (const PortInfo& port : *ports) {
      if (port.dim_names.empty() || std::ssize(port.dim_names) >= port.shape.rank()) continue;
      ThrowInvalid("'{}' has {} dimensions, but {} names for them", port.name, port.shape.rank(),
                   port.dim_names.size());
    }
  }
}

}  // namespace lamina
