// For a program whose constants must not outgrow the model's own, by however little.

#include <unordered_map>

#include "compiler/keys.h"
#include "compiler/passes/normalize/constant_folder.h"
#include "compiler/passes/passes.h"
#include "compiler/rewrite.h"

namespace lamina {
namespace {

// Up to this opset, reductions, Squeeze and Unsqueeze take their axes as an attribute.
constexpr int kLastOpsetWithAxesAttribute = 12;

void UseAttributes(Node& node, std::string_view op, Attributes attributes) {
  node.SetOp(std::string(op), std::move(attributes));
  node.opset = kLastOpsetWithAxesAttribute;
  node.SetInputs({node.input(0)});
}

// The axes of size 1 without which `larger` is `smaller`.
std::optional<IntVector> ExtraUnitAxes(const Shape& larger, const Shape& smaller) {
  IntVector axes;
  int kept = 0;
  for (int axis = 0; axis < larger.rank(); ++axis) {
    if (kept < smaller.rank() && larger[axis] == smaller[kept]) {
      ++kept;
    } else if (larger[axis] == 1) {
      axes.push_back(axis);
    } else {
      return std::nullopt;
    }
  }
  return kept == smaller.rank() && !axes.empty() ? std::optional(axes) : std::nullopt;
}

void ReshapeWithoutTarget(Node& reshape) {
  const Shape& from = reshape.input(0)->shape;
  const Shape& to = reshape.output()->shape;
  if (!from.is_static() || !to.is_static()) return;
  if (std::optional<IntVector> axes = ExtraUnitAxes(from, to)) {
    return UseAttributes(reshape, "Squeeze", {{"axes", *axes}});
  }
  if (std::optional<IntVector> axes = ExtraUnitAxes(to, from)) {
    return UseAttributes(reshape, "Unsqueeze", {{"axes", *axes}});
  }
  for (int axis = 0; to.rank() == 2 && axis <= from.rank(); ++axis) {
    if (to == Shape{DimProduct(from, 0, axis), DimProduct(from, axis, from.rank())}) {
      return UseAttributes(reshape, "Flatten", {{"axis", int64_t{axis}}});
    }
  }
}

// Passes write the newest forms, in which what the model gave as an attribute becomes a constant.
void MoveListToAttribute(Node& node) {
  const Value* list = node.input(1);
  if (node.def == nullptr || list == nullptr || !list->is_constant()) return;
  if (node.op == "Reshape") return ReshapeWithoutTarget(node);
  if (!node.op.starts_with("Reduce") && node.op != "Squeeze" && node.op != "Unsqueeze") return;
  const std::optional<IntVector> axes = ListOperand(node, "axes", 1);
  if (!axes || axes->empty()) return;
  Attributes attributes = node.attrs;
  attributes.Erase("noop_with_empty_axes");
  attributes.Set("axes", *axes);
  UseAttributes(node, node.op, std::move(attributes));
}

}  // namespace

void ShedDerivedConstants(Model& model) {
  std::unordered_map<std::string, Value*> first_by_contents;
  model.ForEachNode([&](Node& node) {
    if (node.device != DeviceKind::kCpu) return;
    MoveListToAttribute(node);
    for (int index = 0; index < node.input_count(); ++index) {
      Value* input = node.input(index);
      if (input == nullptr || !input->is_constant() ||
          input->constant.size_bytes() > kSmallConstantBytes) {
        continue;
      }
      node.SetInput(index,
                    first_by_contents.try_emplace(TensorKey(input->constant), input).first->second);
    }
  });
}

}  // namespace lamina
