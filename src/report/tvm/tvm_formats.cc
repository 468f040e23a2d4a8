#include "report/tvm/tvm_formats.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdlib>
#include <map>

#include "base/options/parse.h"
#include "base/text/json_writer.h"
#include "report/call_facts.h"
#include "report/documents.h"
#include "report/memory/memory_report.h"
#include "session/tensor_conversion.h"

namespace lamina {
namespace {

// Now, or for a reproducible build the time that SOURCE_DATE_EPOCH gives.
std::string ExportTime() {
  using namespace std::chrono;
  constexpr int64_t kEndOfYear9999 = 253'402'300'799;
  sys_seconds time = floor<seconds>(system_clock::now());
  if (const char* fixed = std::getenv("SOURCE_DATE_EPOCH"); fixed != nullptr && *fixed != '\0') {
    const int64_t count = ParseInteger(fixed).value_or(-1);
    if (count < 0 || count > kEndOfYear9999) {
      ThrowInvalid("SOURCE_DATE_EPOCH is '{}', and must count the seconds since 1970", fixed);
    }
    time = sys_seconds(seconds(count));
  }
  const year_month_day date(floor<days>(time));
  const hh_mm_ss clock(time - floor<days>(time));
  return fmt::format("{}-{:02}-{:02} {:02}:{:02}:{:02}Z", static_cast<int>(date.year()),
                     static_cast<unsigned>(date.month()), static_cast<unsigned>(date.day()),
                     clock.hours().count(), clock.minutes().count(), clock.seconds().count());
}

// DLPack's codes.
int TvmDeviceType(std::string_view device) {
  return device == DeviceName(DeviceKind::kOpenCl) ? 4 : 1;
}

// Entries that share memory have the same storage id. Each of the plan's buffers is one.
struct TvmStorage {
  struct Block {
    int64_t size_bytes = 0;
    std::string input;
  };

  TvmStorage(const ProgramDef& program, const std::vector<TvmNode>& nodes) {
    std::map<std::pair<Region, int32_t>, int> id_of_place;
    for (const TvmNode& node : nodes) {
      for (const TensorId id : node.entries) {
        const TensorDef& tensor = program.tensors[id];
        const Placement& place = program.plan->placements[id];
        const std::pair key(place.region, place.region == Region::kNone ? id : place.index);
        const auto [known, is_new] = id_of_place.emplace(key, static_cast<int>(blocks.size()));
        if (is_new) blocks.push_back({0, node.call < 0 ? node.name : ""});
        int64_t size = tensor.is_constant ? std::ssize(tensor.data.bytes)
                                          : ByteSize(tensor.dtype, tensor.shape);
        if (place.region == Region::kArena) size = program.plan->buffers[place.index].size_bytes;
        blocks[known->second].size_bytes = std::max(blocks[known->second].size_bytes, size);
        entry_ids.push_back(known->second);
      }
    }
  }

  std::vector<int> entry_ids;
  std::vector<Block> blocks;
};

class TvmGraphWriter {
 public:
  TvmGraphWriter(const ProgramDef& program, bool for_debugger)
      : program_(program),
        for_debugger_(for_debugger),
        nodes_(TvmNodes(program)),
        references_(program.tensors.size()),
        runs_(program.calls.size()) {
    for (int node = 0; node < std::ssize(nodes_); ++node) {
      for (int output = 0; output < std::ssize(nodes_[node].entries); ++output) {
        references_[nodes_[node].entries[output]] = {node, output, 0};
      }
    }
    for (const Step& step : program.plan->steps) runs_[step.call] = true;
  }

  std::string Write() {
    std::vector<int> arguments;
    std::vector<int64_t> row_starts = {0};
    json_.BeginObject().Key("nodes").BeginArray();
    for (int i = 0; i < std::ssize(nodes_); ++i) {
      WriteNode(nodes_[i]);
      if (nodes_[i].call < 0) arguments.push_back(i);
      row_starts.push_back(row_starts.back() + std::ssize(nodes_[i].entries));
    }
    json_.End().Field("arg_nodes", arguments).Key("heads").BeginArray(JsonWriter::kOneLine);
    for (const Port& output : program_.outputs) json_.Value(references_[output.tensor]);
    json_.End();
    WriteEntryAttributes();
    return json_.Field("node_row_ptr", row_starts).Finish();
  }

 private:
  Shape ShapeOf(TensorId id) const {
    return OnnxShape(program_.tensors[id].shape, program_.tensors[id].layout);
  }

  std::string FunctionName(CallId id) const {
    if (!runs_[id]) return "__nop";
    const Call& call = program_.calls[id];
    const DeviceKind device = program_.tensors[call.outputs.front()].device;
    const bool copies =
        call.inputs.size() == 1 && program_.tensors[call.inputs[0]].device != device;
    if (copies) return "__copy";
    return call.variant == &ReferenceVariant() ? "reference." + call.op : KernelLabel(call, false);
  }

  void WriteNode(const TvmNode& node) {
    const bool is_call = node.call >= 0;
    std::vector<TensorId> inputs;
    if (is_call) inputs = program_.calls[node.call].inputs;
    std::erase(inputs, kNoTensor);

    std::string op = is_call ? "tvm_op" : "null";
    if (for_debugger_) op = is_call ? FunctionName(node.call) : "param";
    json_.BeginObject(JsonWriter::kOneLine).Field("op", op).Field("name", node.name);
    json_.Key("inputs").BeginArray();
    for (const TensorId id : inputs) {
      if (for_debugger_) {
        json_.Value(nodes_[references_[id][0]].name);
      } else {
        json_.Value(references_[id]);
      }
    }
    json_.End();
    if (is_call || for_debugger_) WriteNodeAttributes(node, inputs.size());
    if (for_debugger_) json_.Field("shape", ShapeOf(node.entries.front()));
    json_.End();
  }

  void WriteNodeAttributes(const TvmNode& node, size_t input_count) {
    json_.Key("attrs").BeginObject();
    if (node.call >= 0) {
      json_.Field("func_name", FunctionName(node.call)).Field("flatten_data", "0");
      json_.Field("num_inputs", std::to_string(input_count));
      json_.Field("num_outputs", std::to_string(node.entries.size()));
    }
    if (for_debugger_) {
      json_.Field("T", fmt::format("type: {}", DTypeName(program_.tensors[node.entries[0]].dtype)));
    }
    json_.End();
  }

  void WriteEntryAttributes() {
    std::vector<Shape> shapes;
    std::vector<std::string_view> types;
    std::vector<int> devices;
    std::vector<std::string> scopes;
    for (const TvmNode& node : nodes_) {
      for (const TensorId id : node.entries) {
        const Placement& place = program_.plan->placements[id];
        shapes.push_back(ShapeOf(id));
        types.push_back(DTypeName(program_.tensors[id].dtype));
        devices.push_back(TvmDeviceType(DeviceName(program_.tensors[id].device)));
        scopes.push_back(place.region == Region::kTexture
                             ? program_.plan->textures[place.index].scope
                             : "global");
      }
    }
    const auto write = [this](std::string_view key, std::string_view tag, const auto& list) {
      json_.Key(key).BeginArray(JsonWriter::kOneLine).Value(tag).Value(list).End();
    };
    json_.Key("attrs").BeginObject();
    write("shape", "list_shape", shapes);
    write("dltype", "list_str", types);
    write("storage_id", "list_int", TvmStorage(program_, nodes_).entry_ids);
    write("device_index", "list_int", devices);
    if (!program_.plan->textures.empty()) write("storage_scope", "list_str", scopes);
    json_.End();
  }

  const ProgramDef& program_;
  bool for_debugger_;
  std::vector<TvmNode> nodes_;
  std::vector<std::array<int, 3>> references_;  // By tensor: node, output and version.
  std::vector<bool> runs_;                      // By call.
  JsonWriter json_;
};

void WriteTvmPorts(const ProgramDef& program, const std::vector<Port>& ports, JsonWriter& json) {
  std::map<std::string, const TensorDef*> by_name;
  for (const Port& port : ports) by_name[port.name] = &program.tensors[port.tensor];
  json.BeginObject();
  for (const auto& [name, tensor] : by_name) {
    json.Key(name).BeginObject(JsonWriter::kOneLine).Field("dtype", DTypeName(tensor->dtype));
    json.Field("size", ByteSize(tensor->dtype, tensor->shape)).End();
  }
  json.End();
}

void WriteTvmFunctions(const ProgramDef& program, JsonWriter& json) {
  const MemoryReport memory = ReportPlannedMemory(program, *program.plan);
  json.Key("functions").BeginObject().Key("main").BeginArray();
  for (const MemoryRow& whole : memory.devices) {
    json.BeginObject().Field("device", TvmDeviceType(whole.device));
    json.Field("workspace_size_bytes", whole.workspace_bytes);
    json.Field("constants_size_bytes", whole.constant_bytes).Field("io_size_bytes", whole.io_bytes);
    WriteTvmPorts(program, program.inputs, json.Key("inputs"));
    WriteTvmPorts(program, program.outputs, json.Key("outputs"));
    json.End();
  }
  json.End().Key("operator_functions").BeginArray();
  for (const MemoryRow& row : memory.calls) {
    json.BeginObject(JsonWriter::kOneLine).Field("function_name", row.name);
    json.Key("workspace").BeginArray().BeginObject().Field("device", TvmDeviceType(row.device));
    json.Field("workspace_size_bytes", row.workspace_bytes).End().End().End();
  }
  json.End().End();
}

}  // namespace

std::vector<TvmNode> TvmNodes(const ProgramDef& program) {
  std::vector<TvmNode> nodes;
  std::vector<bool> listed(program.tensors.size());
  int weight_count = 0;
  const auto add_weight = [&](TensorId id) {
    if (id == kNoTensor || !program.tensors[id].is_constant || listed[id]) return;
    listed[id] = true;
    nodes.push_back({fmt::format("p{}", weight_count++), -1, {id}});
  };
  for (const Port& input : program.inputs) nodes.push_back({input.name, -1, {input.tensor}});
  const std::vector<std::string> names = DistinctCallNames(program);
  for (CallId id = 0; id < std::ssize(program.calls); ++id) {
    for (const TensorId input : program.calls[id].inputs) add_weight(input);
    nodes.push_back({names[id], id, program.calls[id].outputs});
  }
  for (const Port& output : program.outputs) add_weight(output.tensor);
  return nodes;
}

std::string TvmGraphJson(const ProgramDef& program) {
  return TvmGraphWriter(program, false).Write();
}

std::string TvmDebugGraphJson(const ProgramDef& program) {
  return TvmGraphWriter(program, true).Write();
}

std::string TvmMetadataJson(const ProgramDef& program) {
  JsonWriter json;
  json.BeginObject().Field("schema", kReportSchema).Field("version", 7);
  json.Key("modules").BeginObject().Key(program.model_name).BeginObject();
  json.Field("model_name", program.model_name).Field("style", "full-model");
  json.Field("export_datetime", ExportTime());
  json.Field("target", std::array{TargetName(program.processor.target)});
  json.Field("executors", std::array{"graph"}).Key("memory").BeginObject().Key("sids").BeginArray();
  int storage_id = 0;
  for (const TvmStorage::Block& block : TvmStorage(program, TvmNodes(program)).blocks) {
    json.BeginObject(JsonWriter::kOneLine).Field("storage_id", storage_id++);
    json.Field("size_bytes", block.size_bytes);
    if (!block.input.empty()) json.Field("input_binding", block.input);
    json.End();
  }
  WriteTvmFunctions(program, json.End());
  return json.Finish();
}

std::string TvmDebugTraceJson(const ProgramDef& program, const std::vector<double>& time_us) {
  JsonWriter json;
  json.BeginObject().Field("displayTimeUnit", "ns").Key("traceEvents").BeginArray();
  double now_us = 0;
  for (const TvmNode& node : TvmNodes(program)) {
    const auto write_event = [&](std::string_view phase) {
      json.BeginObject(JsonWriter::kOneLine).Field("ts", now_us).Field("tid", 1).Field("pid", 1);
      json.Field("name", node.name).Field("ph", phase).End();
    };
    write_event("B");
    if (node.call >= 0) now_us += time_us[node.call];
    write_event("E");
  }
  return json.Finish();
}

}  // namespace lamina
