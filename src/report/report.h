#pragma once

#include <string>
#include <string_view>

#include "lamina/measure_options.h"
#include "lamina/render_options.h"
#include "measure/machine.h"
#include "measure/samples.h"
#include "program/program.h"
#include "report/documents.h"

namespace lamina {

// What the caller knows about a measurement, and the samples do not.
struct ReportContext {
  std::string model;
  MachineInfo machine;
  std::vector<std::string> notes;     // Such as which inputs were made up.
  std::vector<std::string> warnings;  // The audit adds its own.
  std::vector<std::string> input_shapes;
  std::vector<std::string> assumed_shapes;
};

// Samples may come from another machine: these throw unless they fit the program.
BenchReport MakeBenchReport(const BenchSamples& samples, const BenchOptions& options,
                            ReportContext context);
ProfileReport MakeProfileReport(const ProgramDef& program, const ProfileSamples& samples,
                                const ProfileOptions& options, ReportContext context);

std::string Render(const BenchReport& report, const RenderOptions& options);  // Table, JSON, CSV.
std::string Render(const ProfileReport& report, const RenderOptions& options);

// Empty unless there is a limit on latency, and it was missed.
std::string FailureOf(const BenchReport& report);
std::string FailureOf(const ProfileReport& report);

// A static program's calls and its memory plan, with no times.
ProfileReport MakePlanProfile(const ProgramDef& program);

BenchReport ReadBenchReport(const JsonReader& document);
ProfileReport ReadProfileReport(const JsonReader& document);
void Validate(const ProfileReport& report);

}  // namespace lamina
