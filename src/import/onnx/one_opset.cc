#include "import/onnx/one_opset.h"

#include <algorithm>

#include "base/error.h"
#include "base/options/parse.h"

namespace lamina::onnx {
namespace {

constexpr int kFirstOpsetWithChannelScales = 13;

// An attribute that became an input in some opset.
struct MovedOperand {
  std::string_view ops;
  std::string_view attribute;
  int input;
  int opset;
};

constexpr MovedOperand kMovedOperands[] = {
    {"Upsample", "scales", 1, 9},
    {"Slice", "starts", 1, 10},
    {"Slice", "ends", 2, 10},
    {"Slice", "axes", 3, 10},
    {"TopK", "k", 1, 10},
    {"Clip", "min", 1, 11},
    {"Clip", "max", 2, 11},
    {"Pad", "pads", 1, 11},
    {"Pad", "value", 2, 11},
    {"Dropout", "ratio", 1, 12},
    {"Squeeze Unsqueeze ReduceSum", "axes", 1, 13},
    {"Split", "split", 1, 13},
    {"ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd "
     "ReduceSumSquare",
     "axes", 1, 18},
};

bool IsStandard(const Node& node) { return node.op.find('.') == std::string::npos; }

Tensor TensorOfAttribute(const AttributeValue& value) {
  if (const auto* real = std::get_if<float>(&value)) return Tensor::Copy(DType::kFloat32, {}, real);
  if (const auto* count = std::get_if<int64_t>(&value))
    return Tensor::Copy(DType::kInt64, {1}, count);
  if (const auto* reals = std::get_if<std::vector<float>>(&value)) {
    return Tensor::Copy(DType::kFloat32, {std::ssize(*reals)}, reals->data());
  }
  const auto& integers = std::get<std::vector<int64_t>>(value);
  return Tensor::Copy(DType::kInt64, {std::ssize(integers)}, integers.data());
}

void MoveOperands(Model& model, Node& node, int opset) {
  for (const MovedOperand& moved : kMovedOperands) {
    if (!ListsWord(moved.ops, node.op)) continue;
    const AttributeValue* attribute = node.attrs.Find(moved.attribute);
    const Value* input = node.input(moved.input);
    if (opset >= moved.opset && attribute != nullptr) {
      const std::string name = fmt::format("{}:{}", node.output()->name, moved.attribute);
      node.SetInput(moved.input, model.NewConstant(name, TensorOfAttribute(*attribute)));
      node.attrs.Erase(moved.attribute);
    } else if (opset < moved.opset && input != nullptr && input->is_constant()) {
      node.attrs.SetInts(moved.attribute, input->constant.values<int64_t>());
      node.SetInputs({node.input(0)});
    }
  }
}

// Before opset 13 it worked on all the axes from `axis` on, as one.
void RestateSoftmax(Model& model, Node& node) {
  Value* input = node.input(0);
  Value* output = node.output();
  const int64_t axis = node.attrs.Int("axis", 1);
  node.attrs.Set("axis", int64_t{-1});
  if (axis == -1 || axis + 1 == input->shape.rank()) return;
  const auto add = [&](std::string_view op, const std::vector<Value*>& inputs, Attributes attrs) {
    Value* made = model.NewValue(fmt::format("{}:{}", output->name, op));
    node.graph().Insert(&node, op, inputs, {made}, std::move(attrs))->provenance.name = made->name;
    return made;
  };
  Value* rows = add(node.op, {add("Flatten", {input}, {{"axis", axis}})}, node.attrs);
  node.SetInputs({rows, add("Shape", {input}, {})});
  node.SetOp("Reshape");
}

void RestateResize(Node& node) {
  const std::string mode(node.attrs.String("mode", "nearest"));
  node.SetInputs({node.input(0), nullptr, node.input(1)});
  node.SetOp("Resize", {{"coordinate_transformation_mode", std::string("asymmetric")},
                        {"mode", mode == "bilinear" ? "linear" : mode},
                        {"nearest_mode", std::string("floor")}});
}

void Restate(Model& model, Node& node, int opset) {
  MoveOperands(model, node, opset);
  if (node.opset < 13 && ListsWord("Softmax LogSoftmax Hardmax", node.op))
    RestateSoftmax(model, node);
  if (node.op == "Upsample" || (node.op == "Resize" && node.opset < 11)) RestateResize(node);
  if (node.op == "Scatter") node.SetOp("ScatterElements", node.attrs);
  if (node.op == "BatchNormalization") node.attrs.Erase("spatial");
  if (node.op == "Split" && opset < 18) node.attrs.Erase("num_outputs");
  if (node.op == "Split" && opset >= 18 && node.input(1) == nullptr) {
    node.attrs.Set("num_outputs", static_cast<int64_t>(node.outputs().size()));
  }
}

}  // namespace

int MoveToOneOpset(Model& model) {
  int opset = kFirstOpsetWithChannelScales;
  model.ForEachNode([&opset](Node& node) {
    if (!IsStandard(node)) return;
    const int first = node.def != nullptr ? node.def->since_opset : kOldestOpset;
    opset = std::max(opset, node.opset == kNewestOpset ? first : node.opset);
  });
  model.ForEachNode([&](Node& node) {
    if (IsStandard(node)) Restate(model, node, opset);
  });
  return opset;
}

}  // namespace lamina::onnx
