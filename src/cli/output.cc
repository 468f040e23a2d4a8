#include "cli/output.h"

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "base/file.h"

namespace lamina::cli {
namespace {

Format ChooseFormat(const Arguments& arguments, const std::string& path,
                    std::initializer_list<Format> formats) {
  std::vector<std::string> names;
  for (const Format format : formats) names.emplace_back(FormatName(format));
  const bool asked = arguments.Has("--format");
  for (const Format format : formats) {
    const std::string name(FormatName(format));
    if (asked ? arguments.Text("--format") == name : path.ends_with("." + name)) return format;
  }
  if (asked) {
    ThrowInvalid("--format is '{}', but this command writes {}", arguments.Text("--format"),
                 Join(names, ", "));
  }
  return *formats.begin();
}

}  // namespace

void CheckOutputPath(const Arguments& arguments, std::string_view option) {
  const std::string path = arguments.Text(option);
  std::error_code absent;
  const std::filesystem::file_status output = std::filesystem::status(path, absent);
  if (!absent) {
    if (is_directory(output)) ThrowInvalid("cannot write {}: it is a folder", path);
    if (!is_regular_file(output)) return;  // Opening a pipe for a trial would end its reader.
    for (const auto& [argument, what] : {std::pair{"MODEL", "model"}, {"REPORT", "report"}}) {
      if (std::filesystem::equivalent(arguments.Text(argument), path, absent)) {
        ThrowInvalid("{} {} would overwrite the {} itself", option == "--output" ? "-o" : option,
                     path, what);
      }
    }
  }
  const AtomicFile trial(path);
}

Output::Output(const Invocation& invocation, std::initializer_list<Format> formats,
               std::string_view path_option)
    : console_(invocation.console), path_(invocation.arguments.Text(path_option)) {
  const Arguments& arguments = invocation.arguments;
  options_.format = ChooseFormat(arguments, path_, formats);
  has_grouping_ = arguments.Has("--by");
  if (has_grouping_) options_.by = ParseGroupBy(arguments.Text("--by"));
  options_.top = static_cast<int>(arguments.Integer("--top", 0).value_or(0));
  options_.module_depth = static_cast<int>(arguments.Integer("--module-depth", 1).value_or(0));
  if (path_ == "-") path_.clear();
  if (path_.empty()) {
    options_.color = console_.prints_color();
    options_.width = console_.table_width();
  } else {
    CheckOutputPath(arguments, path_option);
  }
}

void Output::Write(std::string_view text) const {
  if (path_.empty()) return console_.Print(text);
  WriteFile(path_, text);
}

RenderOptions Output::OptionsFor(const Report& report) const {
  RenderOptions options = options_;
  const bool is_for_people = options.format == Format::kTable || options.format == Format::kHtml;
  if (is_for_people && !has_grouping_ && report.kind() == ProfileReport::kKind &&
      report.data<ProfileReport>().decoding) {
    options.by = GroupBy::kBlock;
  }
  return options;
}

ExitStatus Output::Write(const Report& report) const {
  Write(report.Render(OptionsFor(report)));
  if (report.failure().empty()) return kExitSuccess;
  console_.Failure(report.failure());
  return kExitCheckFailed;
}

}  // namespace lamina::cli
