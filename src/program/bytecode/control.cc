#include "program/bytecode/control.h"

namespace lamina {
namespace {

std::vector<ScanAxis> ReadScanAxes(const Attributes& attributes, std::string_view axes_name,
                                   std::string_view directions_name, size_t count) {
  const auto list = [&](std::string_view name) {
    const std::span<const int64_t> values = attributes.Ints(name);
    if (!values.empty() && values.size() != count) {
      ThrowInvalid("the attribute '{}' has {} values, and needs {}", name, values.size(), count);
    }
    return values;
  };
  const std::span<const int64_t> axes = list(axes_name);
  const std::span<const int64_t> directions = list(directions_name);
  std::vector<ScanAxis> result(count);
  for (size_t index = 0; index < axes.size(); ++index) result[index].axis = axes[index];
  for (size_t index = 0; index < directions.size(); ++index) {
    if (directions[index] != 0 && directions[index] != 1) {
      ThrowInvalid("the attribute '{}' may hold only 0 and 1", directions_name);
    }
    result[index].reversed = directions[index] == 1;
  }
  return result;
}

}  // namespace

ControlKind ControlKindOf(std::string_view op) {
  if (op == "If") return ControlKind::kIf;
  if (op == "Loop") return ControlKind::kLoop;
  if (op == "Scan") return ControlKind::kScan;
  if (op == "lamina.Call") return ControlKind::kFunction;
  return ControlKind::kNone;
}

Shape WithAxisInserted(const Shape& shape, int axis, int64_t dim) {
  Shape result = SubShape(shape, 0, axis);
  result.push_back(dim);
  for (int rest = axis; rest < shape.rank(); ++rest) result.push_back(shape[rest]);
  return result;
}

Shape WithAxisRemoved(const Shape& shape, int axis) {
  Shape result = SubShape(shape, 0, axis);
  for (int rest = axis + 1; rest < shape.rank(); ++rest) result.push_back(shape[rest]);
  return result;
}

LoopSignature ReadLoopSignature(const Call& call) {
  LoopSignature signature;
  signature.is_scan = ControlKindOf(call.op) == ControlKind::kScan;
  const int64_t inputs = std::ssize(call.inputs);
  const int64_t scanned = signature.is_scan ? call.attrs.Int("num_scan_inputs") : 0;
  if (signature.is_scan && (scanned < 1 || scanned > inputs)) {
    ThrowInvalid("it scans {} of its {} inputs", scanned, inputs);
  }
  const int64_t carried = inputs - scanned - signature.first_carried_input();
  if (carried < 0) ThrowInvalid("it has {} inputs, and needs at least 2", inputs);
  const int64_t stacked = std::ssize(call.outputs) - carried;
  if (stacked < 0) {
    ThrowInvalid("it carries {} values, but has {} outputs", carried, call.outputs.size());
  }
  signature.carried = static_cast<int>(carried);
  signature.stacked.resize(stacked);
  if (signature.is_scan) {
    const Attributes& attrs = call.attrs;
    signature.scanned = ReadScanAxes(attrs, "scan_input_axes", "scan_input_directions", scanned);
    signature.stacked = ReadScanAxes(attrs, "scan_output_axes", "scan_output_directions", stacked);
  }
  return signature;
}

}  // namespace lamina
