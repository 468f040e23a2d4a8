#include "report/fit/fit_report.h"

namespace lamina {
namespace {

// What was not checked is null, so that a script finds every name.
struct NullableWriter {
  JsonWriter& json;

  void operator()(std::string_view name, const auto& value) const { json.Field(name, value); }
  template <typename T>
  void operator()(std::string_view name, const std::optional<T>& value) const {
    value ? json.Field(name, *value) : json.Key(name).Null();
  }
};

void ForEachFitField(auto& report, const auto& visit) {
  visit("model", report.model);
  visit("machine", report.machine);
  visit("version", report.version);
  visit("threads", report.threads);
  visit("max_latency_us", report.max_latency_us);
  visit("total_memory_bytes", report.total_memory_bytes);
  visit("min_agreement", report.min_agreement);
  visit("max_error", report.max_error);
  visit("fits", report.fits);
  visit("calibration_samples", report.calibration_samples);
  visit("held_out_samples", report.held_out_samples);
  visit("agreement_bound", report.agreement_bound);
  visit("error_bound", report.error_bound);
  visit("notes", report.notes);
  visit("warnings", report.warnings);
}

void ForEachPointField(auto& point, const auto& visit) {
  visit("label", point.label);
  visit("latency_us", point.latency_us);
  visit("total_bytes", point.total_bytes);
  visit("agreement", point.agreement);
  visit("error", point.error);
  visit("kl_divergence", point.kl_divergence);
}

void ForEachFitLayerField(auto& layer, const auto& visit) {
  visit("name", layer.name);
  visit("op", layer.op);
  visit("weight_dtype", layer.weight_dtype);
  visit("compute_dtype", layer.compute_dtype);
  visit("kernel", layer.kernel);
  visit("reason", layer.reason);
  visit("time_us", layer.time_us);
  visit("constant_bytes", layer.constant_bytes);
}

void ForEachObstacleField(auto& obstacle, const auto& visit) {
  visit("limit", obstacle.limit);
  visit("excess", obstacle.excess);
  visit("layers", obstacle.layers);
  visit("text", obstacle.text);
}

}  // namespace

std::string FitJson(const FitReport& report) {
  JsonWriter json;
  const NullableWriter write{BeginReport(FitReport::kKind, json)};
  ForEachFitField(report, write);
  for (const auto& [name, point] :
       {std::pair("before", &report.before), {"after", &report.after}}) {
    json.Key(name).BeginObject(JsonWriter::kOneLine);
    ForEachPointField(*point, write);
    json.End();
  }
  WriteList("obstacles", report.obstacles, json,
            [&](const FitReport::Obstacle& obstacle) { ForEachObstacleField(obstacle, write); });
  WriteList("layers", report.layers, json,
            [&](const FitReport::Layer& layer) { ForEachFitLayerField(layer, write); });
  WriteList("frontier", report.frontier, json,
            [&](const FitReport::Point& point) { ForEachPointField(point, write); });
  return json.Finish();
}

FitReport ReadFitReport(const JsonReader& document) {
  for (const std::string_view name : {"fits", "before", "after"}) document.Require(name);
  FitReport report;
  // A user's metric may be negative.
  ForEachFitField(report, document.AnyNumber());
  document.ReadObject("before",
                      [&](const JsonReader& read) { ForEachPointField(report.before, read); });
  document.ReadObject(
      "after", [&](const JsonReader& read) { ForEachPointField(report.after, read.AnyNumber()); });
  document.ReadList("obstacles", [&](const JsonReader& read) {
    ForEachObstacleField(report.obstacles.emplace_back(), read);
  });
  document.ReadList("layers", [&](const JsonReader& read) {
    ForEachFitLayerField(report.layers.emplace_back(), read);
  });
  document.ReadList("frontier", [&](const JsonReader& read) {
    ForEachPointField(report.frontier.emplace_back(), read.AnyNumber());
  });
  return report;
}

}  // namespace lamina
