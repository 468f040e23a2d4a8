#include "compiler/passes/state/last_position.h"

#include <algorithm>
#include <limits>
#include <unordered_map>
#include <unordered_set>

#include "compiler/passes/passes.h"
#include "compiler/passes/state/decoder_inputs.h"
#include "compiler/rewrite.h"
#include "ops/fused.h"

namespace lamina {
namespace {

// [1, ..., 1, tokens, width], where only the tokens are open.
bool HasTokenRows(const Value* value) {
  const int rank = value != nullptr ? value->shape.rank() : 0;
  return rank >= 2 && !IsKnown(value->shape[rank - 2]) && value->shape[rank - 1] > 0 &&
         DimProduct(value->shape, 0, rank - 2) == 1;
}

bool TreatsTokensAlone(const Node& node) {
  if (node.def == nullptr || node.outputs().size() != 1 || !HasTokenRows(node.output()))
    return false;
  if (node.def->is_view) {
    return HasTokenRows(node.input(0)) &&
           node.input(0)->shape.back() == node.output()->shape.back();
  }
  const auto is_fixed = [](const Value* input) {
    return input == nullptr || input->shape.is_static();
  };
  if (!std::all_of(node.inputs().begin(), node.inputs().end(),
                   [&](const Value* input) { return is_fixed(input) || HasTokenRows(input); })) {
    return false;
  }
  if (node.op.ends_with("MatMul") || node.op == "MatMulInteger") {
    return is_fixed(node.input(1)) && !node.attrs.Flag("transpose_a");
  }
  const bool has_one_scale = (node.op == "QuantizeLinear" || node.op == "DequantizeLinear") &&
                             is_fixed(node.input(1)) && node.input(1)->shape.element_count() == 1;
  return node.def->pointwise || node.op == fused::kElementwise || node.op == fused::kLayerNorm ||
         has_one_scale;
}

class LastPositionCutter {
 public:
  LastPositionCutter(Model& model, int output) : model_(model), output_(output) {}

  void Run() {
    std::vector<Node*> cut;
    for (auto node = model_.main.nodes().rbegin(); node != model_.main.nodes().rend(); ++node) {
      if (!TreatsTokensAlone(*node) || !IsOnlyLastNeeded(*node->output())) continue;
      cut.push_back(&*node);
      cut_.insert(&*node);
    }
    for (auto node = cut.rbegin(); node != cut.rend(); ++node) Cut(**node);
    model_.main.sink().SetInput(output_, LastOf(model_.main.outputs()[output_], nullptr));
  }

 private:
  bool IsOnlyLastNeeded(const Value& value) const {
    return std::all_of(value.uses().begin(), value.uses().end(), [this](const Use& use) {
      return cut_.contains(use.node) || (use.node == &model_.main.sink() && use.input == output_);
    });
  }

  Value* LastOf(Value* value, Node* reader) {
    const int axis = value->shape.rank() - 2;
    if (axis < 0 || value->shape[axis] == 1) return value;
    Value*& last = last_rows_[value];
    if (last != nullptr) return last;
    DecoderNodes nodes(model_, reader, "only the last token's logits are needed");
    const std::string name = value->name + ":last";
    last = nodes.Add(name, "Slice",
                     {value, nodes.Ints(name + ":start", {-1}),
                      nodes.Ints(name + ":end", {std::numeric_limits<int64_t>::max()}),
                      nodes.Ints(name + ":axis", {axis})});
    last->shape[axis] = 1;  // A decoder is given at least one token.
    return last;
  }

  void Cut(Node& node) {
    for (int index = 0; index < node.input_count(); ++index) {
      if (HasTokenRows(node.input(index))) node.SetInput(index, LastOf(node.input(index), &node));
    }
    Value& output = *node.output();
    output.shape[output.shape.rank() - 2] = 1;
    output.in_source = false;
    if (!node.def->is_view) return;
    node.SetOp("Reshape");
    node.SetInputs(
        {node.input(0), IntsConstant(model_, output.name + ":shape", output.shape.dims())});
  }

  Model& model_;
  int output_;
  std::unordered_set<const Node*> cut_;
  std::unordered_map<const Value*, Value*> last_rows_;
};

}  // namespace

void KeepLastPosition(Model& model, const std::string& output) {
  LastPositionCutter(model, DecoderOutputIndex(model, output)).Run();
  RemoveDeadNodes(model, "folded");
}

}  // namespace lamina
