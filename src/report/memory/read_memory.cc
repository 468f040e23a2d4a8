#include <algorithm>

#include "report/call_facts.h"
#include "report/memory/memory_fields.h"
#include "report/memory/memory_report.h"
#include "report/profile/decoding_formats.h"
#include "report/report.h"

namespace lamina {
namespace {

MemoryRow ReadMemoryCall(const JsonReader& read) {
  read.Require("name");
  MemoryRow row = {.name = read.Get<std::string>("name"),
                   .kernel = read.Get<std::string>("kernel"),
                   .layers = read.Get<std::vector<std::string>>("layers"),
                   .output_shape = read.Get<std::string>("output_shape"),
                   .strip_rows = read.Get<int64_t>("strip_rows")};
  ForEachMemoryRowField(row, read);
  row.step = read.Get("ran", true) ? read.AnyNumber().Get<int32_t>("step") : -1;
  return row;
}

void ReadMemoryPeak(const JsonReader& read, MemoryReport& report) {
  const auto layer = read.Get<std::string>("layer");
  const auto peak = std::find_if(report.calls.begin(), report.calls.end(),
                                 [&layer](const MemoryRow& row) { return row.name == layer; });
  if (peak != report.calls.end()) report.peak_call = peak - report.calls.begin();
  read("tensors", report.peak_tensors);
  read("buffer_indices", report.peak_buffers);
}

}  // namespace

MemoryReport ReadMemoryReport(const JsonReader& document) {
  document.Require("arena_bytes");
  MemoryReport report;
  document("model", report.model);
  ForEachMemoryField(report, document);
  report.context_use = ReadContextUse(document);
  document("notes", report.notes);
  document("warnings", report.warnings);
  document.ReadList("devices", [&](const JsonReader& read) {
    report.devices.push_back({.name = std::string(kWholeModelName)});
    ForEachMemoryRowField(report.devices.back(), read);
  });
  document.ReadList("functions",
                    [&](const JsonReader& read) { report.calls.push_back(ReadMemoryCall(read)); });
  document.ReadList("vm_functions", [&](const JsonReader& read) {
    ForEachFunctionPeakField(report.function_peaks.emplace_back(), read);
  });
  document.ReadList("buffers", [&](const JsonReader& read) {
    PlannedBuffer& buffer = report.buffers.emplace_back();
    ForEachBufferField(buffer, read);
    read("tensors", buffer.tensors);
    buffer.workspace = buffer.tensors.empty();
  });
  document.ReadList("textures", [&](const JsonReader& read) {
    MemoryReport::Texture& texture = report.textures.emplace_back();
    ForEachTextureField(texture, read);
    read.ReadList("tensors", [&](const JsonReader& read_tenant) {
      MemoryReport::Tenant& tenant = texture.tensors.emplace_back();
      ForEachTenantField(tenant, read_tenant);
      if (tenant.unfolded_width > 0) return;
      // The first release folded nothing.
      tenant.unfolded_width = tenant.width;
      tenant.unfolded_height = tenant.height;
    });
  });
  report.activation_texture_bytes = ActivationTextureBytes(report);
  document.ReadObject("peak", [&](const JsonReader& read) { ReadMemoryPeak(read, report); });
  return report;
}

void Validate(const MemoryReport& report) {
  if (report.peak_call >= std::ssize(report.calls)) {
    ThrowInvalid("the peak names call {}, which is missing", report.peak_call);
  }
  for (const int32_t buffer : report.peak_buffers) {
    if (buffer < 0 || buffer >= std::ssize(report.buffers)) {
      ThrowInvalid("the peak names buffer {}, which is missing", buffer);
    }
  }
  if (report.profile) Validate(*report.profile);
}

}  // namespace lamina
