#include "compiler/passes/layout/channels_last.h"

#include <algorithm>

namespace lamina {

IntVector ToChannelsLast(int rank) {
  IntVector permutation = IdentityPermutation(rank);
  std::rotate(permutation.begin() + 1, permutation.begin() + 2, permutation.end());
  return permutation;
}

IntVector ToChannelsFirst(int rank) {
  IntVector permutation = IdentityPermutation(rank);
  std::rotate(permutation.begin() + 1, permutation.end() - 1, permutation.end());
  return permutation;
}

Value* ChannelsLastSource(const Value* value) {
  const Node* transpose = ProducerIf(value, "Transpose");
  if (transpose == nullptr || value->shape.rank() < 3) return nullptr;
  return PermutationOf(*transpose) == ToChannelsFirst(value->shape.rank()) ? transpose->input(0)
                                                                           : nullptr;
}

void MakeInputChannelsLast(Model& model, Node& node, int input, int rank) {
  Value* plain = node.input(input);
  Value* moved = ChannelsLastSource(plain);
  if (moved == nullptr) {
    moved = Emit(model, node, plain->name + ":channels_last", "Transpose", {plain},
                 {{"perm", ToChannelsLast(rank)}});
    moved->layout = Layout::kChannelsLast;
    moved->quantization = plain->quantization;
    if (Node* transpose = moved->producer()) {
      transpose->provenance = {.name = moved->name,
                               .cause = fmt::format("layout change for {}", node.provenance.name)};
    }
  }
  node.SetInput(input, moved);
}

void MakeOutputChannelsLast(Model& model, Node& node, int output, int rank) {
  std::vector<Value*> outputs = node.outputs();
  Value* plain = outputs[output];
  const Shape shape = plain->shape.has_rank() ? plain->shape : FilledShape(rank, kUnknownDim);
  Value* moved = model.NewValue(plain->name, plain->dtype, Permuted(shape, ToChannelsLast(rank)));
  moved->layout = Layout::kChannelsLast;
  moved->quantization = plain->quantization;
  moved->in_source = std::exchange(plain->in_source, false);
  plain->name += ":channels_first";
  plain->shape = shape;
  outputs[output] = moved;
  node.SetOutputs(outputs);
  Node* transpose = node.graph().InsertAfter(&node, "Transpose", {moved}, {plain},
                                             {{"perm", ToChannelsFirst(rank)}});
  transpose->provenance = {.name = plain->name,
                           .cause = fmt::format("layout change after {}", node.provenance.name)};
}

}  // namespace lamina
