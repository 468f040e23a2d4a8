#include "options.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "base/error.h"
#include "base/options/data_options.h"
#include "base/options/decode_options.h"
#include "base/options/option_spelling.h"
#include "base/options/option_table.h"
#include "base/options/parse.h"
#include "base/tensor/dim_ranges.h"
#include "interpreter.h"

namespace lamina::python {
namespace {

using ShapeMap = std::map<std::string, Shape>;

template <typename Value>
Value CastOption(const OptionInfo& info, nb::handle given, std::string_view expected) {
  Value value{};
  if (nb::try_cast(given, value)) return value;
  const std::string message =
      fmt::format("{} is {}, but must be {}", info.name, nb::repr(given).c_str(), expected);
  throw nb::type_error(message.c_str());
}

int64_t SizeFromText(const OptionInfo& info, const std::string& text) {
  const std::optional<int64_t> bytes = ParseBytes(text);
  if (!bytes) ThrowInvalid("{} is '{}', but must be a size such as 1.5MiB", info.name, text);
  return *bytes;
}

// 128, (1, 512), range(1, 513) or "1..512".
DimRange ReadDimRange(const OptionInfo& info, nb::handle given) {
  static constexpr std::string_view kExpected = "made of whole numbers, or ranges such as (1, 512)";
  const auto number = [&](nb::handle item) { return CastOption<int64_t>(info, item, kExpected); };
  if (nb::isinstance<nb::str>(given)) {
    if (const std::optional<DimRange> range = ParseDimRange(nb::cast<std::string>(given))) {
      return *range;
    }
  } else if (PyRange_Check(given.ptr()) && number(given.attr("step")) == 1) {
    return {number(given.attr("start")), number(given.attr("stop")) - 1};
  } else if ((nb::isinstance<nb::tuple>(given) || nb::isinstance<nb::list>(given)) &&
             nb::len(given) == 2) {
    return {number(given[0]), number(given[1])};
  }
  return number(given);
}

// One keyword takes both plain shapes and those with ranges.
void ReadShapes(const OptionInfo& info, nb::handle given, BuildOptions& options) {
  for (const auto [key, dims] : CastOption<nb::dict>(info, given, "a dict")) {
    const auto name = CastOption<std::string>(info, key, "keyed by input name");
    std::vector<DimRange> ranges;
    for (const nb::handle dim : dims) ranges.push_back(ReadDimRange(info, dim));
    const auto is_one_size = [](DimRange range) { return range.least == range.most; };
    if (std::all_of(ranges.begin(), ranges.end(), is_one_size)) {
      Shape& shape = options.shapes[name];
      for (const DimRange range : ranges) shape.push_back(range.most);
    } else {
      options.shape_ranges[name] = std::move(ranges);
    }
  }
}

// "auto", or input names by output name.
template <typename Pairs>
void ReadCarry(const OptionInfo& info, nb::handle given, Pairs& pairs, BuildOptions& options) {
  options.carry_auto = nb::isinstance<nb::str>(given) && nb::cast<std::string>(given) == "auto";
  if (options.carry_auto) return;
  static constexpr std::string_view kExpected = "'auto', or a dict such as {'output': 'input'}";
  for (const auto [output, input] : CastOption<nb::dict>(info, given, kExpected)) {
    pairs.emplace(CastOption<std::string>(info, output, kExpected),
                  CastOption<std::string>(info, input, kExpected));
  }
}

Tensor ReadConstant(nb::handle given) {
  const nb::module_ numpy = nb::module_::import_("numpy");
  const nb::object array = numpy.attr("asarray")(given);
  const nb::object native = array.attr("dtype").attr("newbyteorder")("=");
  return TensorOfArray(array.attr("astype")(native, nb::arg("order") = "C"));
}

template <typename Value>
void ReadKeyword(const OptionInfo& info, nb::handle given, Value& value) {
  if constexpr (std::is_same_v<Value, bool>) {
    value = static_cast<bool>(nb::bool_(given));
  } else if constexpr (std::is_integral_v<Value>) {
    const bool has_unit = info.value == kSizeValue && nb::isinstance<nb::str>(given);
    value = has_unit ? static_cast<Value>(SizeFromText(info, nb::cast<std::string>(given)))
                     : CastOption<Value>(info, given, "a whole number");
  } else if constexpr (std::is_same_v<Value, double>) {
    value = CastOption<double>(info, given, "a number");
  } else if constexpr (std::is_same_v<Value, std::string>) {
    value = CastOption<std::string>(info, given, "a string");
  } else if constexpr (std::is_same_v<Value, std::vector<std::string>>) {
    value = CastOption<Value>(info, given, "a list of names");
  } else if constexpr (std::is_same_v<Value, std::map<std::string, Tensor>>) {
    for (const auto [name, array] : CastOption<nb::dict>(info, given, "a dict")) {
      value[CastOption<std::string>(info, name, "keyed by input name")] = ReadConstant(array);
    }
  } else if constexpr (std::is_same_v<Value, std::vector<int>>) {
    for (const nb::handle item : given) ReadKeyword(info, item, value.emplace_back());
  } else if constexpr (std::is_same_v<Value, NamedDimRanges>) {
    for (const auto [name, sizes] : CastOption<nb::dict>(info, given, "a dict")) {
      value[CastOption<std::string>(info, name, "keyed by name")] = ReadDimRange(info, sizes);
    }
  } else {
    ReadKeyword(info, given, value.emplace());  // An optional.
  }
}

template <typename Options>
void DescribeTable(std::string_view kind, nb::list& described) {
  const Options defaults;
  ForEachOption(defaults, [&]<typename Value>(const OptionInfo& info, const Value& value) {
    nb::object by_default = nb::none();
    if constexpr (std::is_arithmetic_v<Value>) {
      const auto number = static_cast<double>(value);
      const bool is_automatic = number < info.least || info.least == -kUnbounded;
      if (!is_automatic) by_default = nb::cast(value);
    }
    described.append(nb::make_tuple(kind, info.name, by_default, info.help));
  });
}

std::string OptionAsKeyword(std::string_view name, std::string_view value) {
  if (name == "input") return "set_input" + InputArguments(value);
  if (name == "input_sequence") return "read_input_sequence";
  if (name == "profile_json") return "profile().json()";
  return fmt::format("{}={}", name, value.empty() ? "..." : OptionLiteral(name, value, "[]"));
}

std::string ShapesAsKeyword(const NamedShapes& shapes) {
  std::vector<std::string> entries;
  for (const auto& [name, shape] : shapes) {
    std::vector<std::string> dims;
    for (const int64_t dim : shape) dims.push_back(std::to_string(dim));
    entries.push_back(
        fmt::format("'{}': ({}{})", name, Join(dims, ", "), dims.size() == 1 ? "," : ""));
  }
  return fmt::format("build(..., shapes={{{}}})", Join(entries, ", "));
}

}  // namespace

nb::list DescribeOptions() {
  nb::list described;
  DescribeTable<BuildOptions>("build", described);
  DescribeTable<ModuleOptions>("module", described);
  DescribeTable<BenchOptions>("bench", described);
  DescribeTable<ProfileOptions>("profile", described);
  DescribeTable<DataOptions>("data", described);
  return described;
}

template <typename Options>
Options OptionsFrom(const nb::dict& keywords) {
  Options options;
  for (const auto keyword : keywords) {
    const auto name = nb::cast<std::string>(keyword.first);
    bool is_known = false;
    ForEachOption(options, [&]<typename Value>(const OptionInfo& info, Value& member) {
      if (info.name != name) return;
      is_known = true;
      if (keyword.second.is_none()) return;
      if constexpr (std::is_same_v<Value, ShapeMap>) {
        if constexpr (std::is_same_v<Options, BuildOptions>)
          ReadShapes(info, keyword.second, options);
      } else if constexpr (std::is_same_v<Options, BuildOptions> &&
                           std::is_same_v<Value, decltype(BuildOptions::carry)>) {
        ReadCarry(info, keyword.second, member, options);
      } else {
        ReadKeyword(info, keyword.second, member);
      }
    });
    if (!is_known) {
      throw nb::type_error(fmt::format("unexpected keyword argument '{}'", name).c_str());
    }
  }
  return options;
}

template BuildOptions OptionsFrom(const nb::dict& keywords);
template ModuleOptions OptionsFrom(const nb::dict& keywords);
template BenchOptions OptionsFrom(const nb::dict& keywords);
template ProfileOptions OptionsFrom(const nb::dict& keywords);
template DataOptions OptionsFrom(const nb::dict& keywords);
template DecodeOptions OptionsFrom(const nb::dict& keywords);

void SpellOptionsAsKeywords() {
  static constexpr OptionSpelling kKeywordSpelling{OptionAsKeyword, ShapesAsKeyword};
  UseOptionSpelling(&kKeywordSpelling);
}

}  // namespace lamina::python
