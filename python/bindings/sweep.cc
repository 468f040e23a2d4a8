#include "sweep.h"

#include "base/error.h"
#include "base/file.h"
#include "base/options/option_spelling.h"
#include "base/options/option_table.h"
#include "base/processor.h"
#include "options.h"

namespace lamina::python {
namespace {

// A value that the help spells as "a|b" is one of those words.
void CheckChoice(const OptionInfo& info, const std::string& word) {
  if (word.empty() || info.value.find('|') == std::string_view::npos) return;
  if (fmt::format("|{}|", info.value).find(fmt::format("|{}|", word)) != std::string::npos) return;
  ThrowInvalid("{} is '{}', but must be one of {}", info.name, word, info.value);
}

template <typename Options>
Options CheckedOptions(const nb::dict& keywords) {
  auto options = OptionsFrom<Options>(keywords);
  CheckOptions(options);
  ForEachOption(options, []<typename Value>(const OptionInfo& info, const Value& value) {
    if constexpr (std::is_same_v<Value, std::string>) CheckChoice(info, value);
  });
  return options;
}

// As far as that needs neither a model nor a machine.
void CheckJobOptions(const nb::dict& build, const nb::dict& module, const nb::dict& profile) {
  const std::string target = CheckedOptions<BuildOptions>(build).target;
  if (!target.empty()) Processor::Parse(target);
  CheckedOptions<ModuleOptions>(module);
  CheckedOptions<ProfileOptions>(profile);
}

std::string OptionInToml(std::string_view name, std::string_view value) {
  if (name == "input") return "the option inputs";
  if (value.empty()) return fmt::format("the option {}", name);
  const std::string literal = OptionLiteral(name, value, "[]");
  // A plain list would be the values to try.
  return fmt::format("{} = {}", name, literal.starts_with('[') ? "[" + literal + "]" : literal);
}

std::string ShapesInToml(const NamedShapes& shapes) {
  std::vector<std::string> entries;
  for (const auto& [name, shape] : shapes) {
    std::vector<std::string> dims;
    for (const int64_t dim : shape) dims.push_back(std::to_string(dim));
    entries.push_back(fmt::format("\"{}\" = [{}]", name, Join(dims, ", ")));
  }
  return fmt::format("shapes = {{ {} }}", Join(entries, ", "));
}

}  // namespace

void BindSweepSupport(nb::module_& core) {
  core.def("check_options", CheckJobOptions);
  core.def("spell_options_as_toml", [] {
    static constexpr OptionSpelling kTomlSpelling{OptionInToml, ShapesInToml};
    UseOptionSpelling(&kTomlSpelling);
  });
  core.def("model_files", [](const nb::bytes& path) {
    nb::list files;
    for (const std::string& file : Source::Open(StringOfBytes(path)).files()) {
      files.append(nb::bytes(file.data(), file.size()));
    }
    return files;
  });
  core.def("describe_machine",
           [](const Machine& machine) { return DecodeText(machine.description()); });
  core.def("read_tensor",
           [](const nb::bytes& path) { return ArrayOfTensor(ReadTensor(StringOfBytes(path))); });
  core.def("write_file", [](const nb::bytes& path, const nb::bytes& contents) {
    WriteFile(StringOfBytes(path), {contents.c_str(), contents.size()});
  });
}

}  // namespace lamina::python
