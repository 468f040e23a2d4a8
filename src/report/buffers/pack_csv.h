#pragma once

#include <string>
#include <string_view>

#include "lamina/render_options.h"
#include "planner/packing.h"
#include "report/documents.h"

namespace lamina {

// Packs the buffers of a table in MiniMalloc's format. Errors name the line and the column.
PlanReport PackCsv(std::string_view text, std::optional<int64_t> capacity);

// The same with other limits on the work than PackCsv's, which allow a few seconds.
PlanReport PackCsv(std::string_view text, const PackOptions& options);

// Sets a stored report's buffers from its table. That is written afresh, so its names stay text.
void ReadPackedCsv(PlanReport& report);

std::string Render(const PlanReport& report, const RenderOptions& options);  // Table, JSON, CSV.
PlanReport ReadPlanReport(const JsonReader& document);
inline std::string FailureOf(const PlanReport& report) { return report.fits ? "" : report.summary; }

}  // namespace lamina
