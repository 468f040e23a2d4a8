#include "report/outputs_report.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/error.h"
#include "base/tensor/tensor_view.h"
#include "text/text_table.h"

namespace lamina {
namespace {

void ForEachOutputFigure(auto& output, const auto& visit) {
  visit("min", output.min);
  visit("max", output.max);
  visit("mean", output.mean);
  visit("argmax", output.argmax);
  visit("nonfinite_count", output.nonfinite_count);
  visit("preview", output.preview);
}

std::string ElementText(DType dtype, double value) {
  return IsFloat(dtype) ? fmt::format("{:.5g}", value) : fmt::format("{:.0f}", value);
}

std::string FirstValuesText(const TensorView& tensor) {
  constexpr int64_t kShown = 3;
  std::vector<std::string> values;
  for (int64_t i = 0; i < std::min(tensor.count(), kShown); ++i) {
    values.push_back(tensor.dtype == DType::kString
                         ? fmt::format("'{}'", tensor.as<StringElement>()[i].text())
                         : ElementText(tensor.dtype, tensor.DoubleAt(i)));
  }
  if (tensor.count() > kShown) values.emplace_back("…");
  return Join(values, " ");
}

void ForEachRankedField(auto& ranked, const auto& visit) {
  visit("sample", ranked.sample);
  visit("index", ranked.index);
  visit("value", ranked.value);
}

std::string RankingTable(const RunReport::Output& output, const RenderOptions& options) {
  if (output.top.empty()) return "";
  const bool has_several = output.top.back().sample > 0;
  TextTable table({{"Sample", Align::kRight},
                   {"Rank", Align::kRight},
                   {"Index", Align::kRight},
                   {"Value", Align::kRight}});
  int64_t sample = -1;
  int64_t rank = 0;
  for (const RunReport::Ranked& ranked : output.top) {
    rank = std::exchange(sample, ranked.sample) == ranked.sample ? rank + 1 : 1;
    table.AddRow({has_several && rank == 1 ? std::to_string(sample) : "", std::to_string(rank),
                  std::to_string(ranked.index), ElementText(output.dtype, ranked.value)});
  }
  return fmt::format("\nThe largest in {}\n{}", TerminalText(output.name),
                     table.Render(options.width, options.color));
}

std::string OutputsTable(const RunReport& report, const RenderOptions& options) {
  TextTable table({{"Output", Align::kLeft, 16},
                   {"Type"},
                   {"Shape"},
                   {"Min", Align::kRight},
                   {"Max", Align::kRight},
                   {"Argmax", Align::kRight, 0, 3},
                   {"Mean", Align::kRight, 0, 2},
                   {"NaN/inf", Align::kRight},
                   {"Values", Align::kLeft, 0, 1},
                   {"File", Align::kLeft, 20}});
  for (const RunReport::Output& output : report.outputs) {
    const auto if_any = [&](const std::string& text) { return output.argmax < 0 ? "" : text; };
    const int64_t nonfinite = output.nonfinite_count;
    table.AddRow({output.name,
                  std::string(DTypeName(output.dtype)),
                  output.shape.ToString(),
                  if_any(ElementText(output.dtype, output.min)),
                  if_any(ElementText(output.dtype, output.max)),
                  if_any(std::to_string(output.argmax)),
                  if_any(fmt::format("{:.5g}", output.mean)),
                  {nonfinite > 0 ? std::to_string(nonfinite) : "", Style::kRed},
                  output.preview,
                  output.file});
  }
  std::string text = table.Render(options.width, options.color);
  for (const RunReport::Output& output : report.outputs) text += RankingTable(output, options);
  return text;
}

std::string OutputsJson(const RunReport& report) {
  JsonWriter json;
  BeginReport(RunReport::kKind, json).Field("model", report.model).Field("runs", report.runs);
  WriteList("outputs", report.outputs, json, [&json](const RunReport::Output& output) {
    json.Field("name", output.name).Field("dtype", DTypeName(output.dtype));
    ForEachOutputFigure(output, FieldWriter{json.Field("shape", output.shape)});
    if (!output.file.empty()) json.Field("file", output.file);
    if (output.top.empty()) return;
    WriteList("top", output.top, json,
              [&json](const auto& ranked) { ForEachRankedField(ranked, FieldWriter{json}); });
  });
  return json.Field("notes", report.notes).Field("warnings", report.warnings).Finish();
}

std::string OutputsCsv(const RunReport& report) {
  std::string csv = "name,dtype,shape,min,max,mean,argmax,nonfinite_count,file\n";
  for (const RunReport::Output& output : report.outputs) {
    csv += fmt::format("{},{},{},{},{},{},{},{},{}\n", CsvText(output.name),
                       DTypeName(output.dtype), output.shape.ToString(), output.min, output.max,
                       output.mean, output.argmax, output.nonfinite_count, CsvText(output.file));
  }
  return csv;
}

}  // namespace

RunReport::Output SummarizeOutput(const NamedOutput& named) {
  const TensorView tensor = ViewOf(named.value);
  RunReport::Output output = {.name = named.name,
                              .dtype = tensor.dtype,
                              .shape = tensor.shape,
                              .min = NAN,
                              .max = NAN,
                              .mean = NAN,
                              .preview = FirstValuesText(tensor)};
  double sum = 0;
  const int64_t count = tensor.dtype == DType::kString ? 0 : tensor.count();
  for (int64_t i = 0; i < count; ++i) {
    const double value = tensor.DoubleAt(i);
    if (!std::isfinite(value)) {
      ++output.nonfinite_count;
      continue;
    }
    if (output.argmax < 0 || value > output.max) output.argmax = i;
    output.min = std::fmin(output.min, value);
    output.max = std::fmax(output.max, value);
    sum += value;
  }
  if (output.argmax >= 0) output.mean = sum / static_cast<double>(count - output.nonfinite_count);
  return output;
}

void AddLargest(const TensorView& tensor, int64_t count, std::vector<RunReport::Ranked>& top) {
  if (tensor.dtype == DType::kString || tensor.count() == 0) return;
  const int64_t items = tensor.shape.rank() > 1 ? tensor.shape[0] : 1;
  const int64_t length = tensor.count() / items;
  for (int64_t item = 0; item < items; ++item) {
    const int64_t sample = top.empty() ? 0 : top.back().sample + 1;
    std::vector<RunReport::Ranked> all;
    all.reserve(length);
    for (int64_t i = 0; i < length; ++i)
      all.push_back({sample, i, tensor.DoubleAt(item * length + i)});
    const auto place = [](const RunReport::Ranked& ranked) {
      return std::pair(std::isnan(ranked.value) ? INFINITY : -ranked.value, ranked.index);
    };
    const auto end = all.begin() + std::min(count, length);
    std::partial_sort(all.begin(), end, all.end(),
                      [&](const auto& a, const auto& b) { return place(a) < place(b); });
    top.insert(top.end(), all.begin(), end);
  }
}

std::string Render(const RunReport& report, const RenderOptions& options) {
  if (options.format == Format::kTable) return OutputsTable(report, options);
  if (options.format == Format::kJson) return OutputsJson(report);
  if (options.format == Format::kCsv) return OutputsCsv(report);
  ThrowNoSuchFormat("the report of a run", options.format);
}

RunReport ReadRunReport(const JsonReader& document) {
  document.Require("outputs");
  RunReport report;
  document("model", report.model);
  document("runs", report.runs);
  document("notes", report.notes);
  document("warnings", report.warnings);
  document.ReadList("outputs", [&report](const JsonReader& read) {
    read.Require("name");
    report.outputs.push_back({.name = read.Get<std::string>("name"),
                              .dtype = ReadDType(read),
                              .shape = ReadShape(read),
                              .min = NAN,
                              .max = NAN,
                              .mean = NAN,
                              .file = read.Get<std::string>("file")});
    ForEachOutputFigure(report.outputs.back(), read.AnyNumber());
    read.ReadList("top", [&report](const JsonReader& ranked) {
      ForEachRankedField(report.outputs.back().top.emplace_back(), ranked.AnyNumber());
    });
  });
  return report;
}

}  // namespace lamina
