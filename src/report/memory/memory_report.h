#pragma once

#include <string>

#include "lamina/render_options.h"
#include "measure/samples.h"
#include "program/program.h"
#include "report/documents.h"

namespace lamina {

MemoryReport ReportPlannedMemory(const ProgramDef& program, const StaticPlan& plan);
MemoryReport ReportPlannedMemory(const ProgramDef& program, const VmPlan& plan);
// For a program without a plan: what its declared shapes fix, with 0 for the rest.
MemoryReport ReportDeclaredMemory(const ProgramDef& program);
// The samples may come from another machine: this throws unless they fit the program.
MemoryReport ReportMeasuredMemory(const ProgramDef& program, const ProfileSamples& samples,
                                  int64_t io_bytes);

std::string Render(const MemoryReport& report, const RenderOptions& options);  // All but a trace.
MemoryReport ReadMemoryReport(const JsonReader& document);
void Validate(const MemoryReport& report);

// The sum of the report's textures, but for those of weights.
int64_t ActivationTextureBytes(const MemoryReport& report);

}  // namespace lamina
