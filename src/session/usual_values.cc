#include "session/usual_values.h"

#include <algorithm>
#include <cmath>

#include "session/accepted_values.h"
#include "session/input_names.h"

namespace lamina {
namespace {

constexpr double kUsualSampleRate = 16000;

// Of ONNX's RNN, GRU and LSTM.
constexpr size_t kSequenceLensOperand = 4;
constexpr size_t kInitialHiddenOperand = 5;
constexpr size_t kInitialCellOperand = 6;

const Call* RecurrentReader(const ProgramDef& program, TensorId tensor, size_t operand) {
  for (const Call& call : program.calls) {
    const bool is_recurrent = call.op == "LSTM" || call.op == "GRU" || call.op == "RNN";
    if (is_recurrent && operand < call.inputs.size() && call.inputs[operand] == tensor)
      return &call;
  }
  return nullptr;
}

// The constant scalar that the model compares the tensor with. It is surely a valid value.
const void* ValueTestedFor(const ProgramDef& program, TensorId tensor) {
  for (const Call& call : program.calls) {
    if (call.op != "Equal" || (call.inputs[0] != tensor && call.inputs[1] != tensor)) continue;
    const TensorView other = DeclaredView(program, call.inputs[call.inputs[0] == tensor ? 1 : 0]);
    if (other.data != nullptr && other.count() == 1) return other.data;
  }
  return nullptr;
}

// Which axis is time cannot be told, so this is the shortest that could be, of the first input that
// could be a sequence.
int64_t LengthWithinSequence(const ProgramDef& program, std::span<const Shape> shapes,
                             int64_t batch) {
  for (size_t input = 0; input < shapes.size(); ++input) {
    const Shape& shape = shapes[input];
    const std::string& name = program.inputs[input].name;
    if (shape.rank() < 2 || NamesState(name) || NamesLength(name)) continue;
    int64_t shortest = 0;
    for (int axis = shape[0] == batch ? 1 : 0; axis < shape.rank(); ++axis) {
      if (shape[axis] > 1 && (shortest == 0 || shape[axis] < shortest)) shortest = shape[axis];
    }
    // In a sequence of one step, that would be the number of features.
    const bool is_one_step = shape.rank() == 3 && shape[1] == 1;
    return is_one_step ? 1 : std::max<int64_t>(shortest, 1);
  }
  return 1;
}

std::optional<double> UsualInteger(const ProgramDef& program, int index,
                                   std::span<const Shape> shapes) {
  const Port& input = program.inputs[index];
  if (HasWord(input.name, {"sr"}) ||
      (HasWord(input.name, {"rate"}) && HasWord(input.name, {"sample", "sampling"}))) {
    return kUsualSampleRate;
  }
  if (input.index_limit != 0 || shapes[index].rank() > 1) return std::nullopt;
  if (const Call* layer = RecurrentReader(program, input.tensor, kSequenceLensOperand)) {
    const Shape& steps = program.tensors[layer->inputs[0]].shape;
    const int64_t length = steps[layer->attrs.Int("layout", 0) == 0 ? 0 : 1];
    if (steps.has_rank() && IsKnown(length)) return static_cast<double>(length);
  }
  if (!NamesLength(input.name)) return std::nullopt;
  return static_cast<double>(LengthWithinSequence(program, shapes, shapes[index].element_count()));
}

// The one number that fills the input.
std::optional<double> UsualFill(const ProgramDef& program, int index,
                                std::span<const Shape> shapes) {
  const Port& input = program.inputs[index];
  const DType dtype = program.tensors[input.tensor].dtype;
  if (HasWord(input.name, {"mask", "masks"})) {
    return HasWord(input.name, {"pad", "padding"}) ? 0 : 1;  // Either way, nothing is hidden.
  }
  if (IsInteger(dtype)) return UsualInteger(program, index, shapes);
  const bool is_state = NamesState(input.name) ||
                        RecurrentReader(program, input.tensor, kInitialHiddenOperand) != nullptr ||
                        RecurrentReader(program, input.tensor, kInitialCellOperand) != nullptr;
  return is_state ? std::optional(0.0) : std::nullopt;
}

const Call* SequenceReader(const ProgramDef& program, TensorId tensor) {
  for (const Call& call : program.calls) {
    if (call.op != "lamina.SequenceIndex") continue;
    if (call.inputs[0] == tensor || call.inputs[1] == tensor) return &call;
  }
  return nullptr;
}

// Sizes the open dimensions so that the shape holds `count` values: all alike if that can be, as
// for a square image, and otherwise 1 but for the last.
Shape HoldingValues(Shape shape, int64_t count) {
  std::vector<int> open;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (!IsKnown(shape[axis])) open.push_back(axis);
    if (shape[axis] > 0) count /= shape[axis];
  }
  if (open.empty()) return shape;
  const auto sides = static_cast<double>(open.size());
  const double side = std::round(std::pow(static_cast<double>(count), 1 / sides));
  const bool are_alike = std::pow(side, sides) == static_cast<double>(count);
  for (const int axis : open) shape[axis] = are_alike ? static_cast<int64_t>(side) : 1;
  if (!are_alike) shape[open.back()] = count;
  return shape;
}

// The shapes of a sequence whose elements share its values equally.
std::optional<Tensor> UsualElementShapes(const ProgramDef& program, int index,
                                         std::span<const Shape> shapes) {
  const Port& port = program.inputs[index];
  const Call* reader = SequenceReader(program, port.tensor);
  const Shape& table = shapes[index];
  if (reader == nullptr || table.rank() != 2 || table[0] == 0) return std::nullopt;
  int64_t count = 0;
  for (size_t input = 0; input < shapes.size(); ++input) {
    if (program.inputs[input].tensor == reader->inputs[0]) count = shapes[input].element_count();
  }
  const Shape element =
      HoldingValues(ElementOfSequenceInput(program, port.tensor).value(), count / table[0]);
  std::vector<int64_t> rows(table.element_count(), kUnknownDim);
  for (int64_t row = 0; row < table[0]; ++row) {
    std::copy_n(element.begin(), std::min<int64_t>(element.rank(), table[1]),
                rows.begin() + row * table[1]);
  }
  return Tensor::Copy(DType::kInt64, table, rows.data());
}

}  // namespace

std::optional<Shape> ElementOfSequenceInput(const ProgramDef& program, TensorId tensor) {
  const Call* reader = SequenceReader(program, tensor);
  if (reader == nullptr) return std::nullopt;
  return reader->attrs.Has("dims") ? Shape(reader->attrs.Ints("dims")) : Shape{kUnknownDim};
}

std::optional<Tensor> UsualValue(const ProgramDef& program, int input,
                                 std::span<const Shape> shapes) {
  const Port& port = program.inputs[input];
  if (port.role == PortRole::kShapes) return UsualElementShapes(program, input, shapes);
  if (std::optional<Tensor> accepted = AcceptedValue(program, input, shapes)) return accepted;
  const DType dtype = program.tensors[port.tensor].dtype;
  if (!IsFloat(dtype) && !IsInteger(dtype) && dtype != DType::kBool) return std::nullopt;
  const Shape& shape = shapes[input];
  const int64_t count = shape.element_count();
  if (IsInteger(dtype) && count == 1 && port.index_limit == 0) {
    const void* tested = ValueTestedFor(program, port.tensor);
    if (tested != nullptr) return Tensor::Copy(dtype, shape, tested);
  }

  const bool counts =
      IsInteger(dtype) && shape.rank() > 0 && HasWord(port.name, {"pos", "position", "positions"});
  const std::optional<double> fill = UsualFill(program, input, shapes);
  if (!counts && !fill) return std::nullopt;
  Tensor value = Tensor::Uninitialized(dtype, shape);
  const int64_t limit = port.index_limit > 0 ? port.index_limit : INT64_MAX;
  for (int64_t i = 0; i < count; ++i) {
    const double element = fill ? *fill : static_cast<double>(i % shape.back() % limit);
    StoreFromDouble(dtype, value.data(), i, element);
  }
  return value;
}

}  // namespace lamina
