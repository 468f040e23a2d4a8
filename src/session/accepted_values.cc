#include "session/accepted_values.h"

#include <algorithm>
#include <cstring>

namespace lamina {
namespace {

constexpr int kEncoderKeys = 1;
constexpr int kEncoderDefault = 3;

Shape ShapeInRun(const ProgramDef& program, TensorId tensor, std::span<const Shape> shapes) {
  for (size_t input = 0; input < shapes.size(); ++input) {
    if (program.inputs[input].tensor == tensor) return shapes[input];
  }
  return program.tensors[tensor].shape;
}

std::optional<Tensor> EqualSplit(const ProgramDef& program, int input,
                                 std::span<const Shape> shapes) {
  const TensorId lengths = program.inputs[input].tensor;
  const auto split =
      std::find_if(program.calls.begin(), program.calls.end(), [&](const Call& call) {
        const bool splits = call.op == "Split" || call.op == "lamina.SequenceSplit";
        return splits && call.inputs.size() > 1 && call.inputs[1] == lengths;
      });
  if (split == program.calls.end() || shapes[input].rank() != 1) return std::nullopt;
  const Shape whole = ShapeInRun(program, split->inputs[0], shapes);
  const int64_t given_axis = split->attrs.Int("axis", 0);
  const int64_t axis = given_axis < 0 ? given_axis + whole.rank() : given_axis;
  if (axis < 0 || axis >= whole.rank() || !IsKnown(whole[axis])) return std::nullopt;

  Tensor value = Tensor::Uninitialized(program.tensors[lengths].dtype, shapes[input]);
  const int64_t parts = shapes[input][0];
  for (int64_t part = 0; part < parts; ++part) {
    const int64_t length = whole[axis] / parts + (part < whole[axis] % parts ? 1 : 0);
    StoreFromDouble(value.dtype(), value.data(), part, static_cast<double>(length));
  }
  return value;
}

struct Origin {
  TensorId tensor = kNoTensor;
  std::optional<int64_t> column;  // Nothing for the whole tensor.
};

// Converters pick a feature's column out of one matrix, and then reshape and cast it.
Origin OriginOf(const ProgramDef& program, size_t reader) {
  Origin origin{program.calls[reader].inputs[0]};
  while (reader-- > 0) {
    const Call& call = program.calls[reader];
    if (call.outputs.empty() || call.outputs[0] != origin.tensor) continue;
    if (call.op == "Gather" || call.op == "ai.onnx.ml.ArrayFeatureExtractor") {
      const TensorView index = DeclaredView(program, call.inputs[1]);
      if (origin.column || index.data == nullptr || index.count() != 1) break;
      origin.column = index.IntAt(0);
    } else if (!call.is_view() && call.op != "Cast") {
      break;
    }
    origin.tensor = call.inputs[0];
  }
  return origin;
}

void StoreKey(const TensorView& keys, int64_t key, Tensor& to, int64_t index) {
  if (to.dtype() != keys.dtype) {
    return StoreFromDouble(to.dtype(), to.data(), index, keys.DoubleAt(key));
  }
  const int64_t size = ByteSize(keys.dtype, {});
  std::memcpy(static_cast<std::byte*>(to.data()) + index * size, keys.as<std::byte>() + key * size,
              size);
}

std::optional<Tensor> KnownCategories(const ProgramDef& program, int input, const Shape& shape) {
  const TensorId tensor = program.inputs[input].tensor;
  const DType dtype = program.tensors[tensor].dtype;
  const int64_t columns = shape.rank() > 0 ? shape.back() : 1;
  std::optional<Tensor> value;
  for (size_t id = 0; id < program.calls.size(); ++id) {
    const Call& call = program.calls[id];
    const bool has_default =
        std::ssize(call.inputs) > kEncoderDefault && call.inputs[kEncoderDefault] != kNoTensor;
    if (call.op != "lamina.Translate" || has_default) continue;
    const Origin origin = OriginOf(program, id);
    const TensorView keys = DeclaredView(program, call.inputs[kEncoderKeys]);
    if (origin.tensor != tensor || keys.data == nullptr || keys.count() == 0) continue;
    if ((dtype == DType::kString) != (keys.dtype == DType::kString)) continue;
    if (!value) value = Tensor::Zeros(dtype, shape);
    for (int64_t index = 0; index < shape.element_count(); ++index) {
      if (origin.column && (index - *origin.column % columns) % columns != 0) continue;
      StoreKey(keys, index / columns % keys.count(), *value, index);
    }
  }
  return value;
}

}  // namespace

std::optional<Tensor> AcceptedValue(const ProgramDef& program, int input,
                                    std::span<const Shape> shapes) {
  if (std::optional<Tensor> lengths = EqualSplit(program, input, shapes)) return lengths;
  return KnownCategories(program, input, shapes[input]);
}

}  // namespace lamina
