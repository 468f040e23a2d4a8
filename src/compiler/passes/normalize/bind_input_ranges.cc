#include "base/tensor/dim_ranges.h"
#include "compiler/passes/passes.h"

namespace lamina {

ShapeRanges BindInputRanges(Model& model, const std::map<std::string, Shape>& shapes,
                            ShapeRanges shape_ranges, const NamedDimRanges& dims) {
  for (const auto& [name, shape] : shapes) {
    std::vector<DimRange>& ranges = shape_ranges.emplace(name, RangesOf(shape)).first->second;
    if (!shape.is_static() || shape.rank() != std::ssize(ranges) || !IsInRanges(ranges, shape)) {
      ThrowInvalid("input '{}' cannot have the shape {}, given {}", name, shape.ToString(),
                   RangesText(ranges));
    }
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (!ranges[axis].has_limit()) ranges[axis] = shape[axis];
    }
  }
  std::vector<PortInfo> ports;
  ports.reserve(model.main.inputs.size());
  for (const Value* input : model.main.inputs) {
    ports.push_back(DescribePort(input->name, input->dtype, input->shape, model.symbols));
  }
  ports = ApplyRanges(std::move(ports), shape_ranges, dims);

  ShapeRanges left_open;
  for (size_t index = 0; index < ports.size(); ++index) {
    const PortInfo& port = ports[index];
    Shape& shape = model.main.inputs[index]->shape;
    if (!shape.has_rank()) shape = port.shape;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (IsKnown(port.shape[axis])) shape[axis] = port.shape[axis];
    }
    const Shape largest = WithEndsOfRanges(port, port.shape, &DimRange::most);
    if (largest.is_static()) ByteSize(port.dtype, largest);  // Throws if it overflows.
    if (!port.ranges.empty()) left_open[port.name] = port.ranges;
  }
  return left_open;
}

}  // namespace lamina
