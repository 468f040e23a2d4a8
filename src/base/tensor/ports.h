#pragma once

// A model's inputs and outputs, as its users name them and give them shapes.

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/tensor/shape.h"
#include "lamina/program.h"

namespace lamina {

// `shape` may hold symbols, whose names are `symbols`.
PortInfo DescribePort(const std::string& name, DType dtype, const Shape& shape,
                      const std::vector<std::string>& symbols);

// The name of the port that has this role for the input or output `owner`.
std::string PortName(std::string_view owner, PortRole role);

// "1x1..512" where the port has ranges, "batch x 3 x 224 x 224" where the model names a dimension,
// and else as Shape::ToString.
std::string DeclaredShape(const PortInfo& port);

// "float32 1x3x224x224"
std::string TypeAndShape(DType dtype, const Shape& shape);

// The position of a port, by its name or alias. Throws, listing the names, if there is none. `role`
// is "input" or "output".
int FindPort(const std::vector<PortInfo>& ports, std::string_view name, std::string_view role);

// The same for an input. A stored program may have had it, with a default, which the error says.
int FindInput(const std::vector<PortInfo>& inputs, std::string_view name, bool is_stored);

// The shape of one slice of a sequence. Throws, naming the input, unless there is a slice.
Shape SliceShape(std::string_view input, const Shape& sequence);

// `port`'s shape, with the named dimensions that `dims` has filled in.
Shape WithNamedDims(const PortInfo& port, const std::map<std::string, int64_t>& dims);
// Adds to `dims` the sizes that `shape` gives to `port`'s named dimensions.
void LearnNamedDims(const PortInfo& port, const Shape& shape, std::map<std::string, int64_t>& dims);

// An unknown rank gives an empty vector.
Shape WithOpenDimsAsZero(Shape shape);
// An unknown rank gives a scalar.
Shape WithOpenDimsAsOne(Shape shape);

// The option that gives shapes to `inputs`, with 1 for each open dimension.
std::string ExampleShapeOption(const std::vector<PortInfo>& inputs);

// Throws an error that shows the option to give for `inputs`, followed by `remedy`.
[[noreturn]] void ThrowShapesNeeded(const std::vector<PortInfo>& inputs, std::string_view remedy);

}  // namespace lamina
