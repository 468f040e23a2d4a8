#pragma once

#include <string>

#include "lamina/program.h"
#include "lamina/render_options.h"
#include "report/documents.h"

namespace lamina {

InspectReport InspectProgram(const Program& program);

std::string Render(const InspectReport& report, const RenderOptions& options);  // Table, JSON.
std::string InspectJson(const InspectReport& report);
InspectReport ReadInspectReport(const JsonReader& document);
void Validate(const InspectReport& report);
inline std::string FailureOf(const InspectReport& report) { return report.failure; }

}  // namespace lamina
