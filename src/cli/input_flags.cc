#include "cli/input_flags.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <filesystem>

#include "base/error.h"
#include "base/options/data_options.h"
#include "base/options/named_value.h"
#include "base/options/parse.h"
#include "base/tensor/carried_pairs.h"
#include "base/tensor/convert.h"
#include "base/tensor/dtype.h"
#include "base/tensor/ports.h"
#include "cli/table_flags.h"
#include "lamina/compiler.h"

namespace lamina::cli {
namespace {

struct Assignment {
  const PortInfo& input;
  std::string value;
};

// A model with one input needs no name.
Assignment SplitAssignment(std::string_view option, const std::string& text,
                           const std::vector<PortInfo>& inputs, bool is_stored) {
  if (const PortInfo* named = InputNamedBy(text, inputs)) {
    return {*named, text.substr(named->name.size() + 1)};
  }
  const size_t equals = text.find('=');
  std::error_code not_a_path;
  const bool is_nameless = equals == std::string::npos || std::filesystem::exists(text, not_a_path);
  const auto is_data = [](const PortInfo& input) { return input.role != PortRole::kState; };
  if (is_nameless && std::count_if(inputs.begin(), inputs.end(), is_data) == 1)
    return {inputs.front(), text};
  if (is_nameless && !inputs.empty()) {
    ThrowInvalid("{0} {1} needs the input's name, as in {0} {2}={1}", option, text, inputs[0].name);
  }
  return {inputs[FindInput(inputs, text.substr(0, equals), is_stored)], text.substr(equals + 1)};
}

// The scalar that `text` spells in the input's type, or nothing if it is no number.
std::optional<Tensor> ScalarFor(const PortInfo& input, std::string_view text) {
  if (input.dtype == DType::kString) return std::nullopt;
  if (text == "true" || text == "True") text = "1";
  if (text == "false" || text == "False") text = "0";
  const std::optional<double> real = ParseReal(text);
  if (!real) return std::nullopt;
  if (IsFloat(input.dtype))
    return Converted(Tensor::Copy(DType::kFloat64, {}, &*real), input.dtype);

  std::optional<int64_t> integer = ParseInteger(text);
  if (!integer && std::abs(*real) < 0x1p53 && std::trunc(*real) == *real) {
    integer = static_cast<int64_t>(*real);
  }
  if (!integer || (input.dtype == DType::kBool && *integer != 0 && *integer != 1)) {
    ThrowInvalid("its type is {}, which has no value {}", DTypeName(input.dtype), text);
  }
  return Converted(Tensor::Copy(DType::kInt64, {}, &*integer), input.dtype);
}

// A number fills the whole input.
Tensor ReadInputValue(const Assignment& given, const PortInfo& expected,
                      const DataOptions& options) {
  if (given.value.empty()) ThrowInvalid("no file or number follows the '='");
  const std::optional<Tensor> scalar = ScalarFor(given.input, given.value);
  if (!scalar) return ReadInput(given.value, expected, options);
  const Shape shape = WithEndsOfRanges(expected, expected.shape, &DimRange::most);
  Tensor filled = Tensor::Uninitialized(given.input.dtype, WithOpenDimsAsOne(shape));
  const int64_t step = scalar->size_bytes();
  for (int64_t offset = 0, end = filled.size_bytes(); offset < end; offset += step) {
    std::memcpy(static_cast<std::byte*>(filled.data()) + offset, scalar->data(), step);
  }
  return filled;
}

bool IsNamedIn(const Arguments& arguments, const std::string& input) {
  for (const std::string_view option :
       {"--shape", "--input", "--input-sequence", "--constant", "--carry"}) {
    for (const std::string& text : arguments.All(option)) {
      if (option == "--carry" ? text.ends_with("=" + input) : text.starts_with(input + "=")) {
        return true;
      }
    }
  }
  return false;
}

void CheckGivenShape(const PortInfo& input, const Shape& shape, std::string_view option) {
  if (MayBeEqual(input.shape, shape) && IsInRanges(input.ranges, shape)) return;
  ThrowInvalid("input '{}' has the shape {}, but {} gives it {}", input.name, DeclaredShape(input),
               option, shape.ToString());
}

template <typename Value>
void AddOnce(std::map<std::string, Value>& values, const std::string& name, const Value& value,
             std::string_view conflict) {
  if (values.emplace(name, value).first->second != value) ThrowInvalid("{}", conflict);
}

NamedDimRanges ReadDims(const Arguments& arguments) {
  NamedDimRanges dims;
  for (const std::string& text : arguments.All("--dim")) {
    const size_t equals = text.rfind('=');
    const std::optional<DimRange> range =
        equals == std::string::npos ? std::nullopt : ParseDimRange(text.substr(equals + 1));
    if (!range) ThrowInvalid("--dim is '{}', but must be NAME=N or NAME=LO..HI", text);
    const std::string name = text.substr(0, equals);
    AddOnce(dims, name, *range, fmt::format("--dim gives '{}' two sizes", name));
  }
  return dims;
}

}  // namespace

DataOptions ReadDataOptions(const Invocation& invocation) {
  auto options = ReadFlags<DataOptions>(invocation.arguments);
  invocation.console.Follow(options.control);
  return options;
}

InputFlags::InputFlags(const Invocation& invocation, const Source& source,
                       std::vector<PortInfo> declared)
    : is_stored_(source.is_compiled()), data_options_(ReadDataOptions(invocation)) {
  const Arguments& arguments = invocation.arguments;
  std::vector<PortInfo> defaults = source.inputs_with_defaults();
  std::erase_if(defaults, [&](const PortInfo& input) { return !IsNamedIn(arguments, input.name); });
  declared.insert(declared.end(), defaults.begin(), defaults.end());
  const std::vector<PortInfo> inputs = ReadShapes(arguments, declared);
  for (const std::string_view option : {"--input", "--input-sequence", "--constant"}) {
    for (const std::string& text : arguments.All(option)) ReadData(option, text, inputs);
  }
  for (const std::string& text : arguments.All("--carry")) ReadCarry(text, inputs);
  if (arguments.Has("--outputs")) ReadOutputs(arguments.Text("--outputs"));
  if (carries_auto_) outputs_to_pair_ = outputs_.empty() ? source.output_names() : outputs_;
  InferOtherShapes(inputs, invocation.console);
  for (size_t index = 0; index < inputs.size(); ++index) {
    const PortInfo& input = inputs[index];
    if (declared[index].shape.is_static()) shapes_.erase(input.name);
    if (!input.ranges.empty()) {
      ranges_[input.name] = input.ranges;
    } else if (!input.shape.is_static() && input.shape != declared[index].shape) {
      ranges_[input.name] = RangesOf(input.shape);
    }
  }
  for (const PortInfo& input : defaults) {
    const Shape& shape = shapes_.contains(input.name) ? shapes_[input.name] : input.shape;
    if (shape.is_static()) shapes_of_defaults_[input.name] = shape;
  }
}

// Gives the inputs with their ranges.
std::vector<PortInfo> InputFlags::ReadShapes(const Arguments& arguments,
                                             const std::vector<PortInfo>& inputs) {
  ShapeRanges given_shapes;
  bool has_range = false;
  for (const std::string& text : arguments.All("--shape")) {
    const auto [input, value] = SplitAssignment("--shape", text, inputs, is_stored_);
    const std::optional<std::vector<DimRange>> ranges = ParseShapeRange(value);
    if (!ranges) {
      ThrowInvalid("--shape {}: '{}' is not a shape such as 1x3x224x224 or 1x1..512", text, value);
    }
    AddOnce(given_shapes, input.name, *ranges,
            fmt::format("--shape gives input '{}' two shapes", input.name));
    Shape shape;
    for (const auto [least, most] : *ranges) shape.push_back(least == most ? most : kUnknownDim);
    has_range = has_range || !shape.is_static();
    if (!shape.is_static()) continue;
    CheckGivenShape(input, shape, "--shape");
    shapes_[input.name] = shape;
  }
  const NamedDimRanges dims = ReadDims(arguments);
  return has_range || !dims.empty() ? ApplyRanges(inputs, given_shapes, dims) : inputs;
}

void InputFlags::ReadData(std::string_view option, const std::string& text,
                          const std::vector<PortInfo>& inputs) {
  const Assignment given = SplitAssignment(option, text, inputs, is_stored_);
  const std::string& name = given.input.name;
  if (data_.contains(name) || constants_.contains(name))
    ThrowInvalid("input '{}' is given twice", name);
  PortInfo expected = given.input;
  if (shapes_.contains(name)) expected = DescribePort(name, expected.dtype, shapes_[name], {});

  Data data{.is_sequence = option == "--input-sequence"};
  try {
    data.tensor = data.is_sequence ? ReadInputSequence(given.value, expected, data_options_)
                                   : ReadInputValue(given, expected, data_options_);
  } catch (const Error& error) {
    RethrowWithContext(error, fmt::format("input '{}'", name));
  }
  const Shape shape =
      data.is_sequence ? SliceShape(name, data.tensor.shape()) : data.tensor.shape();
  CheckGivenShape(expected, shape, data.is_sequence ? "each slice of " + given.value : given.value);
  shapes_[name] = shape;
  if (option == "--constant") {
    constants_[name] = data.tensor;
  } else {
    data_[name] = data;
  }
}

void InputFlags::ReadCarry(const std::string& text, const std::vector<PortInfo>& inputs) {
  if (text == "auto") {
    carries_auto_ = true;
    return;
  }
  if (text.find('=') == std::string::npos) {
    ThrowInvalid("--carry is '{}', but must be OUTPUT=INPUT or auto", text);
  }
  size_t equals = text.rfind('=');
  for (const PortInfo& input : inputs) {
    if (text.ends_with("=" + input.name)) {
      equals = std::min(equals, text.size() - input.name.size() - 1);
    }
  }
  const std::string& name = inputs[FindPort(inputs, text.substr(equals + 1), "input")].name;
  if (!carries_.emplace(name, text.substr(0, equals)).second) {
    ThrowInvalid("--carry feeds input '{}' twice", name);
  }
}

void InputFlags::ReadOutputs(const std::string& text) {
  for (size_t start = 0; start <= text.size();) {
    const size_t comma = std::min(text.find(',', start), text.size());
    const size_t first = text.find_first_not_of(' ', start);
    if (first >= comma) ThrowInvalid("--outputs is '{}', but must be names such as A,B", text);
    outputs_.push_back(text.substr(first, comma - first));
    start = comma + 1;
  }
}

bool InputFlags::MayBeCarried(const std::string& input) const {
  return carries_.contains(input) ||
         std::any_of(outputs_to_pair_.begin(), outputs_to_pair_.end(),
                     [&](const std::string& output) { return AreNamedAsState(output, input); });
}

std::map<std::string, Tensor> InputFlags::values() const {
  std::map<std::string, Tensor> values;
  for (const auto& [name, data] : data_) {
    if (!data.is_sequence) values[name] = data.tensor;
  }
  return values;
}

void InputFlags::AddPortsTo(BuildOptions& options) const {
  for (const auto& [input, output] : carries_) options.carry.emplace(output, input);
  options.carry_auto = carries_auto_;
  options.outputs = outputs_;
  options.constants = constants_;
}

void InputFlags::InferOtherShapes(const std::vector<PortInfo>& inputs, Console& console) {
  std::map<std::string, int64_t> dims;
  for (const PortInfo& input : inputs) {
    if (shapes_.contains(input.name)) LearnNamedDims(input, shapes_[input.name], dims);
  }
  for (const PortInfo& input : inputs) {
    if (input.shape.is_static()) {
      shapes_[input.name] = input.shape;
    } else if (!shapes_.contains(input.name)) {
      const bool is_carried = MayBeCarried(input.name);
      Shape shape = WithEndsOfRanges(input, WithNamedDims(input, dims),
                                     is_carried ? &DimRange::least : &DimRange::most);
      if (is_carried && shape.has_rank()) shape = WithOpenDimsAsOne(shape);
      leaves_shapes_open_ |= !shape.is_static();
      if (!shape.is_static()) continue;
      shapes_[input.name] = shape;
      if (!input.ranges.empty()) continue;
      console.Note(fmt::format("input '{}' ({}) is taken to be {}; --shape changes that",
                               input.name, DeclaredShape(input), shape.ToString()));
    }
  }
}

Tensor InputFlags::TakeInput(const std::string& name) {
  shapes_.erase(name);
  ranges_.erase(name);
  const auto data = data_.extract(name);
  return data ? data.mapped().tensor : Tensor();
}

void InputFlags::AddShapesTo(BuildOptions& options) const {
  if (options.executor != "vm" || !ranges_.empty()) options.shapes = shapes_;
  for (const auto& [name, shape] : shapes_of_defaults_) options.shapes[name] = shape;
  options.shape_ranges = ranges_;
}

bool InputFlags::CarriesChangeShape(const Program& program) const {
  for (const auto& [input, output] : program.states()) {
    const PortInfo& from = program.outputs()[FindPort(program.outputs(), output, "output")];
    const PortInfo& to = program.inputs()[FindPort(program.inputs(), input, "input")];
    if (shapes_.contains(input) && !MayBeEqual(from.shape, to.shape)) return true;
  }
  return false;
}

void InputFlags::ApplyTo(Module& module) const {
  const auto was_cut = [&](const std::string& name) {
    const std::vector<PortInfo>& ports = module.program().inputs();
    return (!outputs_.empty() || constants_.contains(name)) &&
           std::none_of(ports.begin(), ports.end(),
                        [&](const PortInfo& port) { return port.name == name; });
  };
  for (const auto& [name, data] : data_) {
    if (was_cut(name)) continue;
    if (data.is_sequence) {
      module.SetInputSequence(name, data.tensor);
    } else {
      module.SetInput(name, data.tensor);
    }
  }
  std::map<std::string, Shape> shapes = shapes_;
  std::erase_if(shapes, [&](const auto& entry) { return was_cut(entry.first); });
  module.SeedMissingInputs(shapes);
}

}  // namespace lamina::cli
