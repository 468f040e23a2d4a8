#include "base/error.h"
#include "report/profile/formats.h"
#include "report/profile/grouping.h"
#include "report/profile/program_rows.h"
#include "report/report.h"

namespace lamina {
namespace {

constexpr char kPageSource[] =
#include "report/page.inc"
    ;

// What the page shows beside the profile, so that it names things as the table does.
std::string PageViewJson(const ProfileReport& report, const RenderOptions& options) {
  JsonWriter json;
  json.BeginObject(JsonWriter::kOneLine).Field("by", GroupByName(options.by));
  json.Field("labels", ShortKernelNames(report.kernels));
  return json.Field("modules", RowModules(report.kernels, options.module_depth)).Finish();
}

}  // namespace

std::string ProfilePage(const ProfileReport& report, const RenderOptions& options) {
  // Filled in the order of the page, and never searched again: a name may look like a slot.
  const std::array<std::pair<std::string_view, std::string>, 3> slots = {{
      {"{{title}}", HtmlText(report.setting.context.model)},
      {"{{profile}}", ProfileJson(report, {})},
      {"{{view}}", PageViewJson(report, options)},
  }};
  std::string_view source = kPageSource;
  std::string page;
  for (const auto& [slot, text] : slots) {
    const size_t at = source.find(slot);
    page.append(source.substr(0, at)).append(text);
    source.remove_prefix(at + slot.size());
  }
  return page.append(source);
}

std::string RenderMemoryPage(const ProgramDef& program) {
  if (!program.plan) {
    ThrowInvalid("only a static model has a memory plan to draw; profile this one instead");
  }
  ProfileReport report;
  report.setting.context.model = program.model_name;
  report.setting.threads = program.plan->threads;
  report.executor = ExecutorName(ExecutorKind::kGraph);
  DescribeProgram(program, &*program.plan, report);
  for (ProfileRow& row : report.kernels) row.calls = 1;
  return ProfilePage(report, {});
}

}  // namespace lamina
