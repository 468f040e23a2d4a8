#include "compiler/rewrite.h"

#include <algorithm>
#include <numeric>

#include "compiler/passes/narrow/narrow_form.h"

namespace lamina {

Node* ProducerIf(const Value* value, std::string_view op) {
  Node* producer = value != nullptr ? value->producer() : nullptr;
  return producer != nullptr && producer->op == op ? producer : nullptr;
}

Node* ExclusiveProducerIf(const Value* value, std::string_view op, const Node& user) {
  Node* producer = ProducerIf(value, op);
  if (producer == nullptr || &producer->graph() != &user.graph()) return nullptr;
  const bool exclusive = std::all_of(value->uses().begin(), value->uses().end(),
                                     [&user](const Use& use) { return use.node == &user; });
  return exclusive ? producer : nullptr;
}

Node* SoleUserIf(const Value* value, std::string_view op) {
  Node* user = value->sole_user();
  if (user == nullptr || user->op != op || value->producer() == nullptr) return nullptr;
  return &user->graph() == &value->producer()->graph() ? user : nullptr;
}

Value* OtherInput(const Node& node, const Value* value) {
  return node.input(node.input(0) == value ? 1 : 0);
}

bool UsesOnlyFirstOutput(const Node& node) {
  return std::all_of(node.outputs().begin() + 1, node.outputs().end(),
                     [](const Value* output) { return output->uses().empty(); });
}

std::optional<double> ScalarOf(const Value* value) {
  if (value == nullptr || !value->is_constant() || value->shape.element_count() != 1) {
    return std::nullopt;
  }
  if (value->dtype == DType::kString) return std::nullopt;
  return value->view().DoubleAt(0);
}

std::optional<IntVector> ListOperand(const Node& node, std::string_view attribute, int input) {
  const Value* operand = node.input(input);
  if (operand == nullptr) {
    const std::span<const int64_t> values = node.attrs.Ints(attribute);
    return IntVector(values.begin(), values.end());
  }
  if (!operand->is_constant()) return std::nullopt;
  const TensorView view = operand->view();
  IntVector values(view.count());
  for (int64_t index = 0; index < std::ssize(values); ++index) values[index] = view.IntAt(index);
  return values;
}

IntVector PermutationOf(const Node& transpose) {
  const std::span<const int64_t> given = transpose.attrs.Ints("perm");
  IntVector permutation;
  for (const int64_t axis : given) {
    permutation.push_back(NormalizeAxis(axis, static_cast<int>(given.size())));
  }
  if (given.empty()) {
    permutation = IdentityPermutation(transpose.input(0)->shape.rank());
    std::reverse(permutation.begin(), permutation.end());
  }
  return permutation;
}

IntVector IdentityPermutation(int rank) {
  IntVector permutation(rank);
  std::iota(permutation.begin(), permutation.end(), 0);
  return permutation;
}

IntVector LastTwoSwapped(int rank) {
  IntVector permutation = IdentityPermutation(rank);
  std::swap(permutation[rank - 1], permutation[rank - 2]);
  return permutation;
}

std::optional<IntVector> ReshapeTargetFor(const Shape& shape) {
  IntVector target;
  for (const int64_t dim : shape) target.push_back(std::max(dim, kUnknownDim));
  const bool expressible = shape.has_rank() && std::count(target.begin(), target.end(), -1) <= 1 &&
                           std::count(target.begin(), target.end(), 0) == 0;
  return expressible ? std::optional(target) : std::nullopt;
}

Value* IntsConstant(Model& model, std::string name, std::span<const int64_t> values) {
  return model.NewConstant(std::move(name),
                           Tensor::Copy(DType::kInt64, {std::ssize(values)}, values.data()));
}

Value* FloatConstant(Model& model, std::string name, const Shape& shape, float fill) {
  Tensor tensor = Tensor::Uninitialized(DType::kFloat32, shape);
  for (float& value : tensor.values<float>()) value = fill;
  return model.NewConstant(std::move(name), std::move(tensor));
}

Value* Emit(Model& model, Node& before, std::string name, std::string_view op,
            const std::vector<Value*>& inputs, Attributes attributes) {
  if (std::all_of(inputs.begin(), inputs.end(),
                  [](const Value* input) { return input == nullptr || input->is_constant(); })) {
    std::vector<Tensor> constants;
    constants.reserve(inputs.size());
    for (const Value* input : inputs) {
      constants.push_back(input != nullptr ? input->constant.ToTensor() : Tensor());
    }
    const OpDef& def = GetOp(op);
    Value* result =
        model.NewConstant(std::move(name), Evaluate(def, kNewestOpset, attributes, constants)[0]);
    CarryNarrowForms(def, kNewestOpset, attributes, inputs, {&result, 1});
    if (!model.exact) DeferWidening(*result);
    return result;
  }
  Value* output = model.NewValue(name);
  Node* node = before.graph().Insert(&before, op, inputs, {output}, std::move(attributes));
  node->provenance = PartOf(before, std::move(name));
  InferNode(*node);
  return output;
}

Node& AppendStage(Model& model, Node& node, std::string_view op, std::vector<Value*> operands) {
  Value* output = node.output();
  Value* partial = model.NewValue(output->name + ":partial", output->dtype, output->shape);
  node.SetOutputs({partial});
  operands.insert(operands.begin(), partial);
  Node& stage = *node.graph().InsertAfter(&node, op, operands, {output});
  stage.provenance = PartOf(node, fmt::format("{}:{}", node.provenance.name, op));
  return stage;
}

bool IsClosedGroup(const std::vector<Node*>& nodes, const Node& last,
                   const std::vector<Value*>& inputs) {
  const auto is_member = [&nodes](const Use& use) {
    return std::find(nodes.begin(), nodes.end(), use.node) != nodes.end();
  };
  for (const Node* node : nodes) {
    if (&node->graph() != &last.graph()) return false;
    if (node == &last) continue;
    for (const Value* output : node->outputs()) {
      if (!std::all_of(output->uses().begin(), output->uses().end(), is_member) ||
          std::find(inputs.begin(), inputs.end(), output) != inputs.end()) {
        return false;
      }
    }
  }
  return true;
}

void FuseGroup(Model& model, const std::vector<Node*>& nodes, Node& last, const Node& main,
               std::string_view op, const std::vector<Value*>& inputs, Attributes attributes) {
  const std::string name = main.provenance.name;
  last.SetOp(op, std::move(attributes));
  last.SetInputs(inputs);
  for (auto node = nodes.begin(); node != nodes.end(); ++node) {
    const bool listed_before = std::find(nodes.begin(), node, *node) != node;
    if (*node != &last && !listed_before) model.Absorb(&last, *node);
  }
  last.provenance.name = name;
}

void AbsorbConsumer(Model& model, Node& producer, Node& consumer) {
  consumer.graph().MoveBefore(&producer, &consumer);
  producer.SetOutputs(consumer.outputs());
  model.Absorb(&producer, &consumer);
}

void Bypass(Model& model, Node& node, Value* value) {
  Value& output = *node.output();
  // The tensor that remains should answer to a name that the user knows.
  const bool prefer_output_name =
      !value->in_source || (output.is_graph_output() && value->layout != output.layout);
  if (output.in_source && prefer_output_name && value->producer() != nullptr) {
    value->name = output.name;
    value->layout = output.layout;
    value->in_source = true;
  }
  output.ReplaceAllUsesWith(value);
  model.Drop(&node, "alias");
}

std::vector<Node*> SpliceSubgraph(Node& node, Graph& subgraph) {
  for (int index = 0; index < std::ssize(subgraph.inputs); ++index) {
    subgraph.inputs[index]->ReplaceAllUsesWith(node.input(index));
  }
  for (size_t index = 0; index < node.outputs().size(); ++index) {
    Value* outer = node.outputs()[index];
    Value* result = subgraph.outputs()[index];
    const bool made_inside =
        result->producer() != nullptr && &result->producer()->graph() == &subgraph;
    if (made_inside && outer->in_source) result->name = outer->name;
    outer->ReplaceAllUsesWith(result);
  }
  std::vector<Node*> moved;
  subgraph.ForEachNode([&](Node& inner) {
    node.graph().MoveBefore(&inner, &node);
    moved.push_back(&inner);
  });
  return moved;
}

}  // namespace lamina
