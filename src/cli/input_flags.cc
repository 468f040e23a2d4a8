#include "cli/input_flags.h"

#include <cmath>
#include <cstring>
#include <filesystem>

#include "base/error.h"
#include "base/options/parse.h"
#include "base/tensor/convert.h"
#include "base/tensor/dtype.h"
#include "base/tensor/ports.h"
#include "lamina/compiler.h"

namespace lamina::cli {
namespace {

struct Assignment {
  const PortInfo& input;
  std::string value;
};

// Names and paths may both hold '=', so the longest name that fits decides where the value starts.
// A model with one input needs no name.
Assignment SplitAssignment(std::string_view option, const std::string& text,
                           const std::vector<PortInfo>& inputs, bool is_stored) {
  const PortInfo* longest = nullptr;
  for (const PortInfo& input : inputs) {
    if (!text.starts_with(input.name + "=")) continue;
    if (longest == nullptr || input.name.size() > longest->name.size()) longest = &input;
  }
  if (longest != nullptr) return {*longest, text.substr(longest->name.size() + 1)};
  const size_t equals = text.find('=');
  std::error_code not_a_path;
  const bool is_nameless = equals == std::string::npos || std::filesystem::exists(text, not_a_path);
  if (is_nameless && inputs.size() == 1) return {inputs.front(), text};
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
Tensor ReadInputValue(const Assignment& given, const Shape& shape) {
  if (given.value.empty()) ThrowInvalid("no file or number follows the '='");
  const std::optional<Tensor> scalar = ScalarFor(given.input, given.value);
  if (!scalar) return MapTensorFile(given.value);
  Tensor filled = Tensor::Uninitialized(given.input.dtype, WithOpenDimsAsOne(shape));
  const int64_t step = scalar->size_bytes();
  for (int64_t offset = 0, end = filled.size_bytes(); offset < end; offset += step) {
    std::memcpy(static_cast<std::byte*>(filled.data()) + offset, scalar->data(), step);
  }
  return filled;
}

bool IsNamedIn(const Arguments& arguments, const std::string& input) {
  for (const std::string_view option : {"--shape", "--input", "--input-sequence", "--carry"}) {
    for (const std::string& text : arguments.All(option)) {
      if (option == "--carry" ? text.ends_with("=" + input) : text.starts_with(input + "=")) {
        return true;
      }
    }
  }
  return false;
}

void CheckGivenShape(const PortInfo& input, const Shape& shape, std::string_view option) {
  if (MayBeEqual(input.shape, shape)) return;
  ThrowInvalid("input '{}' has the shape {}, but {} gives it {}", input.name, DeclaredShape(input),
               option, shape.ToString());
}

}  // namespace

InputFlags::InputFlags(const Invocation& invocation, const Source& source)
    : is_stored_(source.is_compiled()) {
  const Arguments& arguments = invocation.arguments;
  std::vector<PortInfo> inputs = source.inputs();
  std::vector<PortInfo> defaults = source.inputs_with_defaults();
  std::erase_if(defaults, [&](const PortInfo& input) { return !IsNamedIn(arguments, input.name); });
  inputs.insert(inputs.end(), defaults.begin(), defaults.end());
  for (const std::string& text : arguments.All("--shape")) ReadShape(text, inputs);
  for (const std::string_view option : {"--input", "--input-sequence"}) {
    for (const std::string& text : arguments.All(option)) ReadData(option, text, inputs);
  }
  for (const std::string& text : arguments.All("--carry")) ReadCarry(text, inputs);
  InferOtherShapes(inputs, invocation.console);
  for (const PortInfo& input : defaults) {
    const Shape& shape = shapes_.contains(input.name) ? shapes_[input.name] : input.shape;
    if (shape.is_static()) shapes_of_defaults_[input.name] = shape;
  }
}

void InputFlags::ReadShape(const std::string& text, const std::vector<PortInfo>& inputs) {
  const Assignment given = SplitAssignment("--shape", text, inputs, is_stored_);
  const std::optional<Shape> shape = ParseShape(given.value);
  if (!shape) {
    ThrowInvalid("--shape {}: '{}' is not a shape such as 1x3x224x224", text, given.value);
  }
  CheckGivenShape(given.input, *shape, "--shape");
  if (shapes_.emplace(given.input.name, *shape).first->second != *shape) {
    ThrowInvalid("--shape gives input '{}' two shapes", given.input.name);
  }
}

void InputFlags::ReadData(std::string_view option, const std::string& text,
                          const std::vector<PortInfo>& inputs) {
  const Assignment given = SplitAssignment(option, text, inputs, is_stored_);
  const std::string& name = given.input.name;
  if (data_.contains(name)) ThrowInvalid("input '{}' is given twice", name);
  PortInfo expected = given.input;
  if (shapes_.contains(name)) expected = DescribePort(name, expected.dtype, shapes_[name], {});

  Data data{.is_sequence = option == "--input-sequence"};
  try {
    data.tensor =
        data.is_sequence ? MapTensorFile(given.value) : ReadInputValue(given, expected.shape);
  } catch (const Error& error) {
    RethrowWithContext(error, fmt::format("input '{}'", name));
  }
  const Shape shape =
      data.is_sequence ? SliceShape(name, data.tensor.shape()) : data.tensor.shape();
  CheckGivenShape(expected, shape, data.is_sequence ? "each slice of " + given.value : given.value);
  shapes_[name] = shape;
  data_[name] = data;
}

void InputFlags::ReadCarry(const std::string& text, const std::vector<PortInfo>& inputs) {
  if (text.find('=') == std::string::npos) {
    ThrowInvalid("--carry is '{}', but must be OUTPUT=INPUT", text);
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

void InputFlags::InferOtherShapes(const std::vector<PortInfo>& inputs, Console& console) {
  std::map<std::string, int64_t> dims;
  for (const PortInfo& input : inputs) {
    if (shapes_.contains(input.name)) LearnNamedDims(input, shapes_[input.name], dims);
  }
  for (const PortInfo& input : inputs) {
    if (input.shape.is_static()) {
      shapes_.erase(input.name);
    } else if (!shapes_.contains(input.name)) {
      Shape shape = WithNamedDims(input, dims);
      if (carries_.contains(input.name) && shape.has_rank()) shape = WithOpenDimsAsOne(shape);
      leaves_shapes_open_ |= !shape.is_static();
      if (!shape.is_static()) continue;
      console.Note(fmt::format("input '{}' ({}) is taken to be {}; --shape changes that",
                               input.name, DeclaredShape(input), shape.ToString()));
      shapes_[input.name] = shape;
    }
  }
}

bool InputFlags::CarriesChangeShape(const Program& program) const {
  for (const auto& [input, output] : carries_) {
    const PortInfo& from = program.outputs()[FindPort(program.outputs(), output, "output")];
    const PortInfo& to = program.inputs()[FindPort(program.inputs(), input, "input")];
    if (shapes_.contains(input) && !MayBeEqual(from.shape, to.shape)) return true;
  }
  return false;
}

void InputFlags::ApplyTo(Module& module) const {
  for (const auto& [name, data] : data_) {
    if (data.is_sequence) {
      module.SetInputSequence(name, data.tensor);
    } else {
      module.SetInput(name, data.tensor);
    }
  }
  for (const auto& [input, output] : carries_) module.Carry(output, input);
  module.SeedMissingInputs(shapes_);
}

}  // namespace lamina::cli
