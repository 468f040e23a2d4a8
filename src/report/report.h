#pragma once

#include <string>
#include <string_view>

#include "lamina/measure_options.h"
#include "lamina/render_options.h"
#include "program/program.h"
#include "report/documents.h"

namespace lamina {

// Samples may come from another machine: these throw unless they fit the program.
BenchReport MakeBenchReport(const BenchSamples& samples, const BenchOptions& options,
                            ReportContext context);
ProfileReport MakeProfileReport(const ProgramDef& program, const ProfileSamples& samples,
                                const ProfileOptions& options, ReportContext context);

std::string Render(const BenchReport& report, const RenderOptions& options);  // Table, JSON, CSV.
std::string Render(const ProfileReport& report, const RenderOptions& options);

// Reads a profile that any release wrote, as an editor or a shell may have saved it since.
ProfileReport ReadProfileReport(std::string_view json);

// The HTML page for a program's memory plan alone, with no times.
std::string RenderMemoryPage(const ProgramDef& program);

}  // namespace lamina
