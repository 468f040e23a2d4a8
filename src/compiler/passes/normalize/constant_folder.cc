#include "compiler/passes/normalize/constant_folder.h"

#include <algorithm>
#include <unordered_set>

#include "base/limits.h"
#include "compiler/passes/narrow/narrow_form.h"

namespace lamina {
namespace {

std::vector<Tensor> EvaluateNode(const Node& node) {
  if (node.def->is_view && node.outputs().size() == 1) {
    return {node.input(0)->constant.ToTensor().Reshaped(node.output()->shape)};
  }
  std::vector<Tensor> inputs;
  for (const Value* input : node.inputs())
    inputs.push_back(input != nullptr ? input->constant.ToTensor() : Tensor());
  return Evaluate(*node.def, node.opset, node.attrs, inputs,
                  static_cast<int>(node.outputs().size()));
}

// Gives the results their narrow forms, and their elements unless those follow from the forms.
void SetResults(Node& node, bool may_defer) {
  const std::vector<Value*>& outputs = node.outputs();
  const bool has_shapes = std::all_of(outputs.begin(), outputs.end(), [](const Value* output) {
    return output->shape.is_static();
  });
  if (has_shapes) CarryNarrowForms(*node.def, node.opset, node.attrs, node.inputs(), outputs);
  if (may_defer && std::all_of(outputs.begin(), outputs.end(),
                               [](Value* output) { return DeferWidening(*output); })) {
    return;
  }
  std::vector<Tensor> results = EvaluateNode(node);
  for (size_t index = 0; index < results.size(); ++index) {
    outputs[index]->SetConstant(std::move(results[index]));
  }
}

}  // namespace

int64_t WeightBytes(Model& model) {
  std::unordered_set<const void*> seen;
  int64_t bytes = 0;
  model.ForEachNode([&](Node& node) {
    for (const Value* input : node.inputs()) {
      if (input == nullptr || !input->is_constant()) continue;
      if (seen.insert(input->constant.is_deferred() ? input : input->constant.data()).second) {
        bytes = CheckedAdd(bytes, input->constant.size_bytes());
      }
    }
  });
  return bytes;
}

ConstantFolder::ConstantFolder(Model& model)
    : model_(model),
      bytes_left_(limits::kFoldedBytesPerModel + 16 * WeightBytes(model)),
      flops_left_(limits::kFoldedFlopsPerModel) {}

bool ConstantFolder::TryFold(Node& node) {
  const bool all_constant =
      std::all_of(node.inputs().begin(), node.inputs().end(),
                  [](const Value* input) { return input == nullptr || input->is_constant(); });
  if (!all_constant || node.inputs().empty() || !node.def->pure) return false;
  try {
    if (!Afford(node)) return false;
    SetResults(node, !model_.exact);
  } catch (const Error&) {
    // It may be in a branch that never runs, or of a type that is yet to be promoted. If it does
    // run, the same error is reported then.
    for (Value* output : node.outputs()) {
      output->constant = {};
      output->narrow = nullptr;
    }
    return false;
  }
  const std::vector<Value*> inputs = node.inputs();
  model_.Drop(&node, "folded");
  for (Value* input : inputs) {
    if (input != nullptr && input->uses().empty()) input->constant = {};
  }
  return true;
}

bool ConstantFolder::Afford(const Node& node) {
  if (node.def->is_view && node.outputs().size() == 1) return true;
  NodeOperands operands(node);
  const Operation op = operands.operation();
  int64_t input_bytes = 0;
  for (const TensorView& input : op.inputs)
    input_bytes = CheckedAdd(input_bytes, input.size_bytes());
  if (node.def->bound != nullptr) node.def->bound(op);

  int64_t bytes = 0;
  for (const TensorView& output : op.outputs) bytes = CheckedAdd(bytes, output.size_bytes());
  // Even a frugal build must know its shapes.
  constexpr int64_t kShapeBytes = Shape::kMaxRank * sizeof(int64_t);
  const int64_t most_bytes =
      model_.frugal ? kShapeBytes + input_bytes : kSmallConstantBytes + 2 * input_bytes;
  if (bytes > most_bytes && !WidensWeights(node)) return false;
  bytes = CheckedAdd(bytes, ReferenceWorkspaceBytes(op));
  const double flops = node.def->flops != nullptr ? node.def->flops(op) : 0;
  if (bytes > limits::kFoldedBytesPerNode + 4 * input_bytes || bytes > bytes_left_ ||
      flops > flops_left_) {
    return false;
  }
  bytes_left_ -= bytes;
  flops_left_ -= flops;
  return true;
}

}  // namespace lamina
