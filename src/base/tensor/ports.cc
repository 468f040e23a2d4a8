#include "base/tensor/ports.h"

#include <algorithm>

#include "base/error.h"
#include "base/options/option_spelling.h"
#include "base/tensor/dim_ranges.h"
#include "base/tensor/dtype.h"

namespace lamina {

PortInfo DescribePort(const std::string& name, DType dtype, const Shape& shape,
                      const std::vector<std::string>& symbols) {
  PortInfo port{name, dtype, shape, std::vector<std::string>(shape.rank())};
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (!IsSymbol(shape[axis])) continue;
    const int64_t symbol = SymbolIndex(shape[axis]);
    if (symbol < std::ssize(symbols)) port.dim_names[axis] = symbols[symbol];
    port.shape[axis] = kUnknownDim;
  }
  return port;
}

std::string PortName(std::string_view owner, PortRole role) {
  constexpr std::array kSuffixes = {"", ":shapes", ":keys", ":present", ":next"};
  return std::string(owner) + kSuffixes.at(static_cast<size_t>(role));
}

std::string DeclaredShape(const PortInfo& port) {
  if (!port.ranges.empty()) return RangesText(port.ranges);
  std::vector<std::string> dims = port.dim_names;
  if (std::all_of(dims.begin(), dims.end(), [](const std::string& dim) { return dim.empty(); })) {
    return port.shape.ToString();
  }
  for (int axis = 0; axis < port.shape.rank(); ++axis) {
    if (dims[axis].empty()) dims[axis] = Shape{port.shape[axis]}.ToString();
  }
  return Join(dims, " x ");
}

std::string TypeAndShape(DType dtype, const Shape& shape) {
  return fmt::format("{} {}", DTypeName(dtype), shape.ToString());
}

int FindPort(const std::vector<PortInfo>& ports, std::string_view name, std::string_view role) {
  for (int i = 0; i < std::ssize(ports); ++i) {
    if (ports[i].name == name) return i;
  }
  for (int i = 0; i < std::ssize(ports) && !name.empty(); ++i) {
    if (ports[i].alias == name) return i;
  }
  std::vector<std::string> names;
  names.reserve(ports.size());
  for (const PortInfo& port : ports) {
    names.push_back(port.alias.empty() ? fmt::format("'{}'", port.name)
                                       : fmt::format("'{}' (or '{}')", port.name, port.alias));
  }
  ThrowInvalid("the model has no {} called '{}'; it has {}", role, name,
               names.empty() ? "none" : Join(names, ", "));
}

int FindInput(const std::vector<PortInfo>& inputs, std::string_view name, bool is_stored) {
  try {
    return FindPort(inputs, name, "input");
  } catch (const Error& error) {
    if (!is_stored) throw;
    ThrowInvalid("{}. An input with a default is kept only if the model is compiled with its shape",
                 error.what());
  }
}

Shape SliceShape(std::string_view input, const Shape& sequence) {
  if (sequence.rank() == 0 || sequence[0] == 0) {
    ThrowInvalid("the sequence for input '{}' has the shape {}, with no slices along a first axis",
                 input, sequence.ToString());
  }
  return SubShape(sequence, 1, sequence.rank());
}

Shape WithNamedDims(const PortInfo& port, const std::map<std::string, int64_t>& dims) {
  Shape shape = port.shape;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const auto named = dims.find(port.dim_names[axis]);
    if (named != dims.end()) shape[axis] = named->second;
  }
  return shape;
}

void LearnNamedDims(const PortInfo& port, const Shape& shape,
                    std::map<std::string, int64_t>& dims) {
  if (shape.rank() != port.shape.rank()) return;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (!port.dim_names[axis].empty()) dims.emplace(port.dim_names[axis], shape[axis]);
  }
}

Shape WithOpenDimsAsZero(Shape shape) {
  if (!shape.has_rank()) return {0};
  for (int axis = 0; axis < shape.rank(); ++axis) shape[axis] = std::max<int64_t>(shape[axis], 0);
  return shape;
}

Shape WithOpenDimsAsOne(Shape shape) {
  if (!shape.has_rank()) return {};
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (!IsKnown(shape[axis])) shape[axis] = 1;
  }
  return shape;
}

std::string ExampleShapeOption(const std::vector<PortInfo>& inputs) {
  NamedShapes examples;
  for (const PortInfo& input : inputs) {
    examples.emplace_back(input.name,
                          input.shape.has_rank() ? WithOpenDimsAsOne(input.shape) : Shape{1});
  }
  return SpellShapes(examples);
}

void ThrowShapesNeeded(const std::vector<PortInfo>& inputs, std::string_view remedy) {
  std::vector<std::string> shapes;
  shapes.reserve(inputs.size());
  for (const PortInfo& input : inputs) {
    shapes.push_back(fmt::format("'{}' ({})", input.name, DeclaredShape(input)));
  }
  ThrowInvalid(
      "the model leaves the shape of input {} open. Give the sizes that you want, as in {}{}",
      Join(shapes, " and "), ExampleShapeOption(inputs), remedy);
}

}  // namespace lamina
