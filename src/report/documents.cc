#include "report/documents.h"

#include "base/tensor/dtype.h"

namespace lamina {

void ThrowNoSuchFormat(std::string_view report, Format format, std::string_view choices) {
  ThrowInvalid("{} has no {} format: choose {}", report, FormatName(format), choices);
}

void CheckSchema(const JsonReader& document) {
  const auto schema = document.Get<int64_t>("schema");
  if (schema > kReportSchema) {
    ThrowUnsupported("it has schema {}, and this release reads up to {}", schema, kReportSchema);
  }
}

void WriteRemovedLayers(const std::vector<AbsentLayer>& layers, JsonWriter& json) {
  WriteList("removed_layers", layers, json, [&json](const AbsentLayer& layer) {
    json.Field("name", layer.name).Field("reason", layer.reason);
  });
}

std::vector<AbsentLayer> ReadRemovedLayers(const JsonReader& document) {
  std::vector<AbsentLayer> layers;
  document.ReadList("removed_layers", [&layers](const JsonReader& read) {
    layers.push_back({read.Get<std::string>("name"), read.Get<std::string>("reason")});
  });
  return layers;
}

DType ReadDType(const JsonReader& read) {
  return DTypeFromName(read.Get<std::string>("dtype")).value_or(DType::kUndefined);
}

Shape ReadShape(const JsonReader& read) {
  if (!read.Has("shape")) return Shape::UnknownRank();
  return Shape(read.AnyNumber().Get<std::vector<int64_t>>("shape"));
}

}  // namespace lamina
