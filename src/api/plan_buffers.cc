#include "lamina/report.h"
#include "report/buffers/pack_csv.h"
#include "report/call_facts.h"
#include "report/documents.h"
#include "text/json_writer.h"

namespace lamina {

Report PlanBuffers(std::string_view csv, std::optional<int64_t> capacity_bytes) {
  const auto packed = std::make_shared<const PackedCsv>(PackCsv(csv, capacity_bytes));
  const bool fits = packed->verdict == decltype(packed->verdict)::kFits;
  const auto render = [packed, fits](const RenderOptions& options) {
    if (options.format == Format::kCsv) return packed->csv;
    if (options.format == Format::kTable) return packed->summary + "\n";
    if (options.format != Format::kJson) ThrowNoSuchFormat("a packing", options.format);
    JsonWriter json;
    json.BeginObject().Field("schema", kReportSchema).Field("fits", fits);
    json.Field("height_bytes", packed->height_bytes);
    json.Field("lower_bound_bytes", packed->lower_bound_bytes);
    return json.Field("summary", packed->summary).Field("csv", packed->csv).Finish();
  };
  return Report(render, fits ? "" : packed->summary);
}

}  // namespace lamina
