#pragma once

#include <string>

#include "lamina/render_options.h"
#include "report/documents.h"

namespace lamina {

std::string Render(const CompareReport& report, const RenderOptions& options);  // Table, JSON, CSV.
CompareReport ReadCompareReport(const JsonReader& document);
void Validate(const CompareReport& report);
std::string FailureOf(const CompareReport& report);  // Empty if the comparison passes.

}  // namespace lamina
