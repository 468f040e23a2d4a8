// The reports that need no run.

#include "api/decoder/context_use.h"
#include "api/plans.h"
#include "api/seeded_inputs.h"
#include "api/source_impl.h"
#include "base/error.h"
#include "base/options/option_spelling.h"
#include "lamina/report.h"
#include "program/bounded/pack_vm_plan.h"
#include "program/bytecode/disassemble.h"
#include "report/buffers/pack_csv.h"
#include "report/call_facts.h"
#include "report/diff/diff.h"
#include "report/inspect/inspect_report.h"
#include "report/memory/memory_report.h"
#include "report/report.h"
#include "report/tvm/tvm_formats.h"
#include "session/program_impl.h"

namespace lamina {
namespace {

ProfileReport ReadOneProfile(std::string_view json, std::string_view which) {
  try {
    return ReadProfileReport(JsonReader::Parse(json));
  } catch (const Error& error) {
    RethrowWithContext(error, fmt::format("the {} profile", which));
  }
}

MemoryReport ReportPlanOf(const Program& program, int threads) {
  if (const ProgramDef& def = program.impl().def(); def.vm_plan) {
    return ReportPlannedMemory(
        def, VmPlanForThreads(def, threads == 0 ? def.vm_plan->threads : threads));
  }
  const ProgramDef& stored = StaticDef(program, "a memory plan");
  const ProgramDef planned = WithPlanFor(stored, threads == 0 ? stored.plan->threads : threads);
  MemoryReport report = ReportPlannedMemory(planned, *planned.plan);
  report.profile = MakePlanProfile(planned);
  return report;
}

}  // namespace

Report PlannedMemory(const Program& program, int threads) {
  MemoryReport report = ReportPlanOf(program, threads);
  if (program.context() > 0) report.context_use = DescribeContext(program, report);
  const ShapesByInput& assumed = program.impl().hints.assumed_shapes;
  if (!assumed.empty())
    DescribeAssumptions(SpellShapes({assumed.begin(), assumed.end()}), report.notes);
  return Report::Of(std::move(report));
}

std::vector<FunctionInfo> FunctionMetadata(const Program& program) {
  const ProgramDef& def = program.impl().def();
  const MemoryReport memory = def.plan      ? ReportPlannedMemory(def, *def.plan)
                              : def.vm_plan ? ReportPlannedMemory(def, *def.vm_plan)
                                            : ReportDeclaredMemory(def);
  std::vector<FunctionInfo> functions;
  for (const std::vector<MemoryRow>* rows : {&memory.devices, &memory.calls}) {
    for (const MemoryRow& row : *rows) {
      functions.push_back({row.name, row.device, row.kernel, row.layers, row.workspace_bytes,
                           row.io_bytes, row.constant_bytes, row.live_bytes});
    }
  }
  return functions;
}

Report Inspect(const Source& source, const BuildOptions& options) {
  BuildOptions without_weights = options;
  without_weights.describe_only = true;
  try {
    return Report::Of(InspectProgram(Build(source, without_weights)));
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kUnsupported || source.is_compiled()) throw;
    InspectReport report = source.WithSignature(options.signature).impl().Survey();
    if (report.blockers.empty()) report.blockers = {{.reason = error.what()}};
    report.failure = error.what();
    return Report::Of(std::move(report));
  }
}

std::string GraphJson(const Program& program) {
  return TvmGraphJson(StaticDef(program, "graph JSON"));
}

std::string MetadataJson(const Program& program) {
  return TvmMetadataJson(StaticDef(program, "metadata.json"));
}

std::string Bytecode(const Program& program) {
  return TerminalLines(Disassemble(program.impl().def()));
}

std::string PrintableLines(std::string_view text) { return TerminalLines(text); }

Report Diff(std::string_view old_json, std::string_view new_json,
            std::optional<double> fail_above) {
  const ProfileReport before = ReadOneProfile(old_json, "old");
  return Report::Of(DiffProfiles(before, ReadOneProfile(new_json, "new"), {fail_above}));
}

Report Diff(const Report& before, const Report& after, std::optional<double> fail_above) {
  return Report::Of(
      DiffProfiles(before.data<ProfileReport>(), after.data<ProfileReport>(), {fail_above}));
}

Report PlanBuffers(std::string_view csv, std::optional<int64_t> capacity_bytes) {
  return Report::Of(PackCsv(csv, capacity_bytes));
}

}  // namespace lamina
