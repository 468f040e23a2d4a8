#include <array>

#include "report/profile/columns.h"
#include "report/profile/formats.h"
#include "report/profile/grouping.h"

namespace lamina {
namespace {

constexpr char kPageSource[] =
#include "report/page.inc"
#include "report/profile/phases.h"
    ;

// The columns that a table drops first are also those that a narrow window hides.
constexpr int kLastSpareDropOrder = 3;

std::vector<std::string> BlocksOfAllPhases(const ProfileReport& report) {
  if (report.phases.empty()) return RowBlocks(report.kernels);
  std::vector<std::string> blocks(report.kernels.size());
  for (const ProfileReport::Phase& phase : report.phases) {
    const std::vector<std::string> of_phase = RowBlocks(PhaseOf(report, phase).kernels);
    auto next = of_phase.begin();
    for (size_t i = 0; i < blocks.size(); ++i) {
      if (report.kernels[i].phase == phase.name) blocks[i] = *next++;
    }
  }
  return blocks;
}

// What the page shows beside the profile, so that it names things as the table does.
std::string PageViewJson(const ProfileReport& report, const RenderOptions& options) {
  JsonWriter json;
  json.BeginObject(JsonWriter::kOneLine).Field("by", GroupByName(options.by));
  json.Field("labels", ShortKernelNames(report.kernels));
  json.Field("modules", RowModules(report.kernels, options.module_depth));
  json.Field("blocks", BlocksOfAllPhases(report));
  WriteList("columns", TitledProfileColumns(), json, [&json](const ProfileColumn& column) {
    constexpr std::array kMergings = {"sum", "largest", "agreed", "none"};
    json.Field("name", column.name).Field("title", column.title);
    json.Field("merging", kMergings[static_cast<size_t>(column.merging)]);
    json.Field("spare", column.drop_order > 0 && column.drop_order <= kLastSpareDropOrder);
  });
  return json.Finish();
}

}  // namespace

std::string ProfilePage(const ProfileReport& report, const RenderOptions& options) {
  // Filled in the order of the page, and never searched again: a name may look like a slot.
  const std::array<std::pair<std::string_view, std::string>, 3> slots = {{
      {"{{title}}", HtmlText(report.setting.model)},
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

}  // namespace lamina
