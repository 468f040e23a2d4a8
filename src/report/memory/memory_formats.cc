#include <algorithm>
#include <set>

#include "base/checked.h"
#include "report/call_facts.h"
#include "report/memory/memory_fields.h"
#include "report/memory/memory_report.h"
#include "report/profile/decoding_formats.h"
#include "report/report.h"
#include "text/text_table.h"

namespace lamina {
namespace {

bool IsForVm(const MemoryReport& report) {
  return report.measured || !report.function_peaks.empty();
}

std::string BytesUnlessZero(int64_t bytes) { return bytes == 0 ? "-" : FormatBytes(bytes); }

std::string LiveBytesBar(int64_t bytes, int64_t peak) {
  constexpr int kWidth = 8;
  std::string bar;
  if (bytes <= 0 || peak <= 0) return bar;
  const double share = std::min(static_cast<double>(bytes) / static_cast<double>(peak), 1.0);
  for (int i = std::max(1, static_cast<int>(share * kWidth)); i > 0; --i) bar += "▪";
  return bar;
}

std::string MemoryRowsTable(const MemoryReport& report, const RenderOptions& options) {
  std::vector<std::string> names;
  std::vector<double> live_bytes;
  for (const MemoryRow& row : report.calls) {
    names.push_back(row.name);
    live_bytes.push_back(static_cast<double>(row.live_bytes));
  }
  names = ShortenNames(names);
  TextTable table({{"Layer", Align::kLeft, 24},
                   {"Kernel", Align::kLeft, 0, 4},
                   {"Device"},
                   {"Output", Align::kLeft, 0, 3},
                   {"Strip", Align::kRight, 0, 2},
                   {"Workspace", Align::kRight},
                   {"I/O", Align::kRight},
                   {"Constants", Align::kRight},
                   {"Total", Align::kRight},
                   {"Live", Align::kRight},
                   {"", Align::kLeft, 0, 1},
                   {""}});
  for (const size_t position : TopPositions(live_bytes, options.top)) {
    const MemoryRow& row = report.calls[position];
    if (row.step < 0) continue;  // In a branch that was not taken.
    const bool is_peak = static_cast<CallId>(position) == report.peak_call;
    const Style style = is_peak ? Style::kYellow : Style::kPlain;
    table.AddRow({{names[position], style},
                  {row.kernel, Style::kDim},
                  report.devices.size() > 1 ? row.device : "",
                  row.output_shape,
                  row.strip_rows > 0 ? Plural(row.strip_rows, "row") : "",
                  BytesUnlessZero(row.workspace_bytes),
                  BytesUnlessZero(row.io_bytes),
                  BytesUnlessZero(row.constant_bytes),
                  BytesUnlessZero(row.total_bytes()),
                  {BytesUnlessZero(row.live_bytes), style},
                  {LiveBytesBar(row.live_bytes, report.lower_bound_bytes), Style::kCyan},
                  {is_peak ? "◀ peak" : "", style}});
  }
  return table.Render(options.width, options.color);
}

std::string PeakText(const MemoryReport& report, const RenderOptions& options) {
  constexpr size_t kMostBuffers = 12;
  if (report.peak_call < 0 || report.lower_bound_bytes == 0) return "";
  const MemoryRow& peak = report.calls[report.peak_call];
  std::string text =
      "\n" +
      WrapText("Peak: ", fmt::format("{} alive during {}", FormatBytes(peak.live_bytes), peak.name),
               options.width);
  if (report.measured)
    return text + WrapText("Held: ", Join(report.peak_tensors, ", "), options.width);

  const std::set<std::string_view> at_peak(report.peak_tensors.begin(), report.peak_tensors.end());
  TextTable table({{"Size", Align::kRight}, {"Steps", Align::kRight}, {"Holds", Align::kLeft, 30}});
  for (size_t i = 0; i < std::min(report.peak_buffers.size(), kMostBuffers); ++i) {
    const PlannedBuffer& buffer = report.buffers[report.peak_buffers[i]];
    std::vector<std::string> alive;
    for (const std::string& tensor : buffer.tensors) {
      if (at_peak.contains(tensor)) alive.push_back(tensor);
    }
    table.AddRow({FormatBytes(buffer.size_bytes),
                  fmt::format("{}-{}", buffer.lower, buffer.upper - 1),
                  alive.empty() ? buffer.name : Join(alive, ", ")});
  }
  if (report.peak_buffers.size() > kMostBuffers) {
    table.AddRow(
        {"", "", "and " + Plural(report.peak_buffers.size() - kMostBuffers, "smaller buffer")});
  }
  return text + table.Render(options.width, options.color);
}

std::string ArenaRemark(const MemoryReport& report) {
  if (report.measured) {
    return fmt::format("at most {} in use at once", FormatBytes(report.lower_bound_bytes));
  }
  const int64_t waste = report.arena_bytes - report.lower_bound_bytes;
  std::string remark = fmt::format("lower bound {}, waste {}",
                                   FormatBytes(report.lower_bound_bytes), FormatBytes(waste));
  if (waste > 0) {
    remark += fmt::format(" ({})", FormatPercent(static_cast<double>(waste) /
                                                 static_cast<double>(report.arena_bytes)));
  }
  if (report.budget_bytes) remark += ", budget " + FormatBytes(*report.budget_bytes);
  return remark;
}

std::string MemoryTotalsText(const MemoryReport& report, bool color) {
  std::string text;
  const auto add = [&](std::string_view label, int64_t bytes, const std::string& remark = "",
                       Style style = Style::kPlain) {
    text += Styled(fmt::format("{:<20}{:>10}", label, FormatBytes(bytes)), style, color);
    text += (remark.empty() ? "" : "  " + Styled(remark, Style::kDim, color)) + "\n";
  };
  const auto size_remark = [](std::string_view before, std::optional<int64_t> bytes) {
    return bytes ? fmt::format("{} {}", before, FormatBytes(*bytes)) : "";
  };
  add("Total", report.total_bytes(), size_remark("budget", report.total_budget_bytes),
      Style::kBold);
  add("Constants", report.constant_bytes,
      size_remark("the model's own take", report.source_constant_bytes));
  add(report.measured ? "VM pool" : "Arena", report.arena_bytes, ArenaRemark(report));
  add("Inputs and outputs", report.io_bytes);
  if (report.state_bytes > 0) add("State", report.state_bytes);
  if (report.devices.size() > 1) {
    add("Textures (opencl)", report.texture_bytes,
        fmt::format("{}, with {} of activations", Plural(report.textures.size(), "texture"),
                    FormatBytes(report.activation_texture_bytes)));
  }
  if (report.runtime_bytes > 0) add("Lamina's tables", report.runtime_bytes);
  return text + "\n";
}

std::string MemoryTable(const MemoryReport& report, const RenderOptions& options) {
  std::string text = Styled(TerminalText(report.model), Style::kBold, options.color);
  text +=
      fmt::format(": memory {} {}\n\n", report.measured ? "measured on the VM with" : "planned for",
                  Plural(report.threads, "thread"));
  text += MemoryTotalsText(report, options.color) + MemoryRowsTable(report, options) +
          PeakText(report, options);
  if (report.context_use) text += "\n" + ContextTable(*report.context_use, options);
  if (report.function_peaks.size() > 1) {
    TextTable table({{"Function", Align::kLeft, 24}, {"Peak", Align::kRight}});
    for (const auto& [name, bytes] : report.function_peaks)
      table.AddRow({name, FormatBytes(bytes)});
    text += "\n" + table.Render(options.width, options.color);
  }
  if (!report.notes.empty() || !report.warnings.empty()) text += "\n";
  for (const std::string& note : report.notes) text += WrapText("Note: ", note, options.width);
  for (const std::string& line : report.warnings)
    text += WrapText("Warning: ", line, options.width);
  return text;
}

void WriteTextures(const MemoryReport& report, JsonWriter& json) {
  const FieldWriter write = {json};
  json.Field("activation_texture_bytes", report.activation_texture_bytes);
  json.Key("textures").BeginArray();
  for (const MemoryReport::Texture& texture : report.textures) {
    json.BeginObject();
    ForEachTextureField(texture, write);
    WriteList("tensors", texture.tensors, json,
              [&](const auto& tenant) { ForEachTenantField(tenant, write); });
    json.End();
  }
  json.End();
}

void WriteMemoryFunctions(const MemoryReport& report, JsonWriter& json) {
  const FieldWriter write = {json};
  WriteList("devices", report.devices, json,
            [&](const MemoryRow& row) { ForEachMemoryRowField(row, write); });
  WriteList("functions", report.calls, json, [&](const MemoryRow& row) {
    json.Field("name", row.name).Field("kernel", row.kernel);
    json.Field("total_bytes", row.total_bytes());
    ForEachMemoryRowField(row, write);
    if (report.measured) {
      json.Field("ran", row.step >= 0);
    } else {
      json.Field("step", row.step).Field("strip_rows", row.strip_rows);
    }
    json.Field("layers", row.layers).Field("output_shape", row.output_shape);
  });
  if (!IsForVm(report)) return;
  WriteList("vm_functions", report.function_peaks, json,
            [&](const auto& peak) { ForEachFunctionPeakField(peak, write); });
}

std::string MemoryJson(const MemoryReport& report) {
  JsonWriter json;
  const FieldWriter write = {BeginReport(MemoryReport::kKind, json)};
  json.Field("model", report.model).Field("executor", IsForVm(report) ? "vm" : "graph");
  ForEachMemoryField(report, write);
  WriteContextUse(report.context_use, json);
  json.Field("waste_bytes", report.arena_bytes - report.lower_bound_bytes);
  json.Key("peak").BeginObject();
  json.Field("layer", report.peak_call < 0 ? "" : report.calls[report.peak_call].name);
  json.Field("live_bytes", report.lower_bound_bytes).Field("tensors", report.peak_tensors);
  json.Field("buffer_indices", report.peak_buffers).End();
  WriteMemoryFunctions(report, json);
  WriteList("buffers", report.buffers, json, [&](const PlannedBuffer& buffer) {
    ForEachBufferField(buffer, write);
    write("tensors", buffer.tensors);
  });
  if (report.devices.size() > 1) WriteTextures(report, json);
  return json.Field("notes", report.notes).Field("warnings", report.warnings).Finish();
}

std::string MemoryCsv(const MemoryReport& report) {
  std::string csv =
      "name,kernel,device,workspace_bytes,io_bytes,constant_bytes,live_bytes,layers,total_bytes\n";
  for (const std::vector<MemoryRow>* rows : {&report.calls, &report.devices}) {
    for (const MemoryRow& row : *rows) {
      csv += fmt::format("{},{},{},{},{},{},{},{},{}\n", CsvText(row.name), CsvText(row.kernel),
                         CsvText(row.device), row.workspace_bytes, row.io_bytes, row.constant_bytes,
                         row.live_bytes, CsvText(Join(row.layers, " ")),
                         &row == report.devices.data() ? report.total_bytes() - report.texture_bytes
                                                       : row.total_bytes());
    }
  }
  return csv;
}

// All that the page can show of a report that was read from a file.
ProfileReport PageProfileOf(const MemoryReport& report) {
  ProfileReport page = {.setting = {.model = report.model,
                                    .notes = report.notes,
                                    .warnings = report.warnings,
                                    .threads = report.threads},
                        .executor = IsForVm(report) ? "vm" : "graph",
                        .peak_bytes = report.lower_bound_bytes,
                        .buffers = report.buffers};
  static_cast<TotalMemory&>(page) = report;
  page.context_use = report.context_use;
  for (const MemoryRow& row : report.calls) {
    if (row.kernel == "alias") {  // It is no step of the plan.
      for (const std::string& layer : row.layers) page.removed_layers.push_back({layer, "alias"});
      continue;
    }
    page.kernels.push_back({.name = row.name,
                            .kernel = row.kernel,
                            .device = row.device,
                            .layers = row.layers,
                            .calls = row.step < 0 ? 0.0 : 1.0,
                            .workspace_bytes = row.workspace_bytes,
                            .io_bytes = row.io_bytes,
                            .constant_bytes = row.constant_bytes,
                            .live_bytes = row.live_bytes});
  }
  return page;
}

}  // namespace

std::string Render(const MemoryReport& report, const RenderOptions& options) {
  if (options.format == Format::kTable) return MemoryTable(report, options);
  if (options.format == Format::kJson) return MemoryJson(report);
  if (options.format == Format::kCsv) return MemoryCsv(report);
  if (options.format == Format::kHtml) {
    return Render(report.profile ? *report.profile : PageProfileOf(report), options);
  }
  ThrowNoSuchFormat("a memory report", options.format, "table, json, csv or html");
}

}  // namespace lamina
