#pragma once

// What the formats of all reports have in common. The reports are in lamina/report_data.h.

#include <algorithm>
#include <span>
#include <string_view>

#include "base/error.h"
#include "base/text/json_writer.h"
#include "lamina/render_options.h"
#include "lamina/report_data.h"
#include "text/json_reader.h"

namespace lamina {

inline constexpr int kReportSchema = 1;

// Opens the object of a report of that kind.
inline JsonWriter& BeginReport(std::string_view kind, JsonWriter& json) {
  return json.BeginObject().Field("schema", kReportSchema).Field("kind", kind);
}

[[noreturn]] void ThrowNoSuchFormat(std::string_view report, Format format,
                                    std::string_view choices = "table, json or csv");

// Throws for a document of a later release that this one cannot read.
void CheckSchema(const JsonReader& document);

// The fields of a struct are listed once, in a function that calls `visit(name, field)` for each.
// Visiting with this writes them, and with a JsonReader reads them. A released name never changes.
struct FieldWriter {
  JsonWriter& json;
  void operator()(std::string_view name, const auto& value) const { json.Field(name, value); }
};

// What the profile and the memory report both say. The total is only written, since it is a sum.
void ForEachTotalField(auto& total, const auto& visit) {
  int64_t total_bytes = total.total_bytes();
  visit("total_bytes", total_bytes);
  visit("constant_bytes", total.constant_bytes);
  visit("arena_bytes", total.arena_bytes);
  visit("io_bytes", total.io_bytes);
  visit("state_bytes", total.state_bytes);
  visit("texture_bytes", total.texture_bytes);
  visit("runtime_bytes", total.runtime_bytes);
  visit("source_constant_bytes", total.source_constant_bytes);
  visit("total_budget_bytes", total.total_budget_bytes);
}

// A list of objects, one to a line.
void WriteList(std::string_view name, const auto& items, JsonWriter& json,
               const auto& write_fields) {
  json.Key(name).BeginArray();
  for (const auto& item : items) {
    json.BeginObject(JsonWriter::kOneLine);
    write_fields(item);
    json.End();
  }
  json.End();
}

void ForEachBufferField(auto& buffer, const auto& visit) {
  visit("name", buffer.name);
  visit("lower", buffer.lower);
  visit("upper", buffer.upper);
  visit("size_bytes", buffer.size_bytes);
  visit("offset_bytes", buffer.offset_bytes);
}

void WriteRemovedLayers(const std::vector<AbsentLayer>& layers, JsonWriter& json);
std::vector<AbsentLayer> ReadRemovedLayers(const JsonReader& document);

// The member "dtype", and the member "shape", which is null for an unknown rank.
DType ReadDType(const JsonReader& read);
Shape ReadShape(const JsonReader& read);

// The value of an enumeration whose name, among `names`, is in the member `member`.
template <typename Enum>
Enum ReadChoice(const JsonReader& read, std::string_view member,
                std::span<const std::string_view> names) {
  const auto name = read.Get<std::string>(member, std::string(names.front()));
  const auto found = std::find(names.begin(), names.end(), name);
  if (found == names.end()) {
    ThrowUnsupported("'{}' is '{}', which this release does not know", member, name);
  }
  return static_cast<Enum>(found - names.begin());
}

}  // namespace lamina
