#include "report/outputs_report.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/tensor_view.h"
#include "report/documents.h"
#include "text/json_writer.h"
#include "text/text_table.h"

namespace lamina {
namespace {

// Over the finite elements. All three are NaN if there are none.
struct ValueRange {
  double min = NAN;
  double max = NAN;
  double mean = NAN;
  int64_t argmax = -1;
  int64_t nonfinite = 0;
};

ValueRange RangeOfValues(const TensorView& tensor) {
  ValueRange range;
  double sum = 0;
  const int64_t count = tensor.count();
  for (int64_t i = 0; i < count; ++i) {
    const double value = tensor.DoubleAt(i);
    if (!std::isfinite(value)) {
      ++range.nonfinite;
      continue;
    }
    if (range.argmax < 0 || value > range.max) range.argmax = i;
    range.min = std::fmin(range.min, value);
    range.max = std::fmax(range.max, value);
    sum += value;
  }
  if (range.argmax >= 0) range.mean = sum / static_cast<double>(count - range.nonfinite);
  return range;
}

std::string ElementText(DType dtype, double value) {
  return IsFloat(dtype) ? fmt::format("{:.5g}", value) : fmt::format("{:.0f}", value);
}

std::string FirstValuesText(const TensorView& tensor) {
  constexpr int64_t kShown = 3;
  std::vector<std::string> values;
  for (int64_t i = 0; i < std::min(tensor.count(), kShown); ++i) {
    values.push_back(ElementText(tensor.dtype, tensor.DoubleAt(i)));
  }
  if (tensor.count() > kShown) values.emplace_back("…");
  return Join(values, " ");
}

std::string OutputsTable(const OutputsReport& report, const RenderOptions& options) {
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
  for (const NamedOutput& output : report.outputs) {
    const TensorView value = ViewOf(output.value);
    const ValueRange range = RangeOfValues(value);
    const auto if_any = [&](const std::string& text) { return range.argmax < 0 ? "" : text; };
    table.AddRow({output.name,
                  std::string(DTypeName(value.dtype)),
                  value.shape.ToString(),
                  if_any(ElementText(value.dtype, range.min)),
                  if_any(ElementText(value.dtype, range.max)),
                  if_any(std::to_string(range.argmax)),
                  if_any(fmt::format("{:.5g}", range.mean)),
                  {range.nonfinite > 0 ? std::to_string(range.nonfinite) : "", Style::kRed},
                  FirstValuesText(value),
                  output.file});
  }
  return table.Render(options.width, options.color);
}

std::string OutputsJson(const OutputsReport& report) {
  JsonWriter json;
  json.BeginObject().Field("schema", kReportSchema).Field("model", report.model);
  json.Field("runs", report.runs).Key("outputs").BeginArray();
  for (const NamedOutput& output : report.outputs) {
    const ValueRange range = RangeOfValues(ViewOf(output.value));
    json.BeginObject(JsonWriter::kOneLine).Field("name", output.name);
    json.Field("dtype", DTypeName(output.value.dtype())).Field("shape", output.value.shape());
    json.Field("min", range.min).Field("max", range.max).Field("mean", range.mean);
    json.Field("argmax", range.argmax).Field("nonfinite_count", range.nonfinite);
    if (!output.file.empty()) json.Field("file", output.file);
    json.End();
  }
  return json.End().Field("notes", report.notes).Field("warnings", report.warnings).Finish();
}

std::string OutputsCsv(const OutputsReport& report) {
  std::string csv = "name,dtype,shape,min,max,mean,argmax,nonfinite_count,file\n";
  for (const NamedOutput& output : report.outputs) {
    const ValueRange range = RangeOfValues(ViewOf(output.value));
    csv += fmt::format("{},{},{},{},{},{},{},{},{}\n", CsvText(output.name),
                       DTypeName(output.value.dtype()), output.value.shape().ToString(), range.min,
                       range.max, range.mean, range.argmax, range.nonfinite, CsvText(output.file));
  }
  return csv;
}

}  // namespace

std::string Render(const OutputsReport& report, const RenderOptions& options) {
  if (options.format == Format::kJson) return OutputsJson(report);
  return options.format == Format::kCsv ? OutputsCsv(report) : OutputsTable(report, options);
}

}  // namespace lamina
