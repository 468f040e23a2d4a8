#include "import/onnx/model_inputs.h"

#include <algorithm>

#include "base/tensor/ports.h"
#include "graph/containers.h"

namespace lamina::onnx {
namespace {

// Every unknown dimension gets a symbol of its own, even where names match: exporters often give
// one name to lengths that differ.
Shape ShapeWithSymbols(const TypeProto& info, std::vector<std::string>& symbols) {
  if (!info.shape) return Shape::UnknownRank();
  Shape shape;
  for (const DimensionProto& dimension : *info.shape) {
    if (IsKnown(dimension.value)) {
      shape.push_back(dimension.value);
    } else {
      shape.push_back(SymbolDim(std::ssize(symbols)));
      symbols.emplace_back(dimension.name);
    }
  }
  if (shape.is_static()) shape.element_count();  // Throws if it overflows.
  return shape;
}

Container ContainerOf(const TypeProto& type) {
  const bool is_map = type.key_type != 0;
  if (!type.is_tensor || (is_map && (type.is_sequence || type.is_optional))) {
    ThrowUnsupported(
        "its type is not supported; it must be a dense tensor, or a sequence, map or optional of "
        "them");
  }
  if (is_map) return {Container::kMap};
  return {type.is_sequence ? Container::kSequence : Container::kTensor, type.is_optional};
}

Shape NewOpenDims(int rank, Model& model) {
  Shape shape;
  for (int axis = 0; axis < rank; ++axis) {
    shape.push_back(SymbolDim(std::ssize(model.symbols)));
    model.symbols.emplace_back();
  }
  return shape;
}

void SplitInput(const ValueInfoProto& info, size_t position, Model& model) {
  Value& whole = *model.main.inputs[position];
  const std::string name = whole.name;
  const Container::Kind kind = whole.container.kind;
  const auto add_port = [&](PortRole role, DType dtype, const Shape& shape) {
    const std::string port = PortName(name, role);
    const auto is_taken = [&](const Value* input) { return input->name == port; };
    if (std::any_of(model.main.inputs.begin(), model.main.inputs.end(), is_taken)) {
      ThrowUnsupported("input '{}' needs the name of input '{}'; rename that one", name, port);
    }
    model.port_roles[port] = role;
    return model.main.inputs.emplace_back(model.NewValue(port, dtype, shape));
  };
  const Shape shape = kind == Container::kTensor ? whole.shape : NewOpenDims(1, model);
  std::vector<Value*> parts = {model.NewValue(name, whole.dtype, shape), nullptr};
  model.main.inputs[position] = parts[0];
  Attributes attributes = {{"kind", int64_t{kind}}};
  if (kind == Container::kSequence) {
    parts[1] = add_port(PortRole::kShapes, DType::kInt64, NewOpenDims(2, model));
    if (whole.shape.has_rank()) attributes.SetInts("dims", whole.shape.dims());
  } else if (kind == Container::kMap) {
    parts[1] = add_port(PortRole::kKeys, DTypeFromOnnx(info.key_type), NewOpenDims(1, model));
  }
  if (whole.container.is_optional) parts.push_back(add_port(PortRole::kPresence, DType::kBool, {}));

  Node* first = model.main.nodes().empty() ? nullptr : &model.main.nodes().front();
  model.main.Insert(first, kAssembleOp, parts, {&whole}, std::move(attributes))->provenance = {
      .name = name + ":input", .cause = "the model takes a sequence"};
}

}  // namespace

void DeclareInput(const ValueInfoProto& info, Value& input, Model& model) {
  input.container = ContainerOf(info);
  input.dtype = DTypeFromOnnx(info.element_type);
  input.shape = ShapeWithSymbols(info, model.symbols);
  model.main.inputs.push_back(&input);
}

void DeclareInputWithDefault(const ValueInfoProto& info, Value* weight, Model& model) {
  std::vector<std::string> symbols;
  PortInfo port;
  try {
    if (!ContainerOf(info).is_plain()) return;
    const Shape shape = ShapeWithSymbols(info, symbols);
    port = DescribePort(std::string(info.name), DTypeFromOnnx(info.element_type), shape, symbols);
  } catch (const Error&) {
    return;  // It cannot be fed, which is no reason to refuse it as a weight.
  }
  model.inputs_with_defaults.push_back(std::move(port));
  if (weight != nullptr) weight->is_input_default = true;
}

void SplitContainerInputs(const GraphProto& proto, Model& model) {
  const size_t count = model.main.inputs.size();
  auto info = proto.inputs.begin();
  for (size_t position = 0; position < count; ++position) {
    while (info->name != model.main.inputs[position]->name) ++info;  // Past those with defaults.
    if (!model.main.inputs[position]->container.is_plain()) SplitInput(*info, position, model);
  }
}

}  // namespace lamina::onnx
