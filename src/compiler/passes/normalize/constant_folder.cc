#include "compiler/passes/normalize/constant_folder.h"

#include <algorithm>
#include <unordered_set>

#include "base/limits.h"
#include "compiler/passes/narrow/narrow_form.h"

namespace lamina {
namespace {

std::vector<Tensor> EvaluateNode(const Node& node) {
  if (node.def->is_view && node.outputs().size() == 1) {
    return {node.input(0)->constant.Reshaped(node.output()->shape)};
  }
  std::vector<Tensor> inputs;
  for (const Value* input : node.inputs())
    inputs.push_back(input != nullptr ? input->constant : Tensor());
  return Evaluate(*node.def, node.opset, node.attrs, inputs,
                  static_cast<int>(node.outputs().size()));
}

}  // namespace

int64_t WeightBytes(Model& model) {
  std::unordered_set<const void*> seen;
  int64_t bytes = 0;
  model.ForEachNode([&](Node& node) {
    for (const Value* input : node.inputs()) {
      if (input != nullptr && input->is_constant() && seen.insert(input->constant.data()).second) {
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
  std::vector<Tensor> results;
  try {
    if (!Afford(node)) return false;
    results = EvaluateNode(node);
  } catch (const Error&) {
    // It may be in a branch that never runs, or of a type that is yet to be promoted. If it does
    // run, the same error is reported then.
    return false;
  }
  for (size_t index = 0; index < results.size(); ++index) {
    node.outputs()[index]->SetConstant(std::move(results[index]));
  }
  const std::vector<Value*> inputs = node.inputs();
  CarryNarrowForms(*node.def, node.opset, node.attrs, inputs, node.outputs());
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
  if (bytes > kSmallConstantBytes + 2 * input_bytes && !WidensBytes(node)) return false;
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
