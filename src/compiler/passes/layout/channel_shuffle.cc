#include "compiler/passes/layout/channel_shuffle.h"

#include "compiler/passes/layout/channels_last.h"

namespace lamina {

bool FollowChannelShuffle(Model& model, Node& split) {
  Node* swap = SoleUserIf(split.output(), "Transpose");
  Node* merge = swap != nullptr ? SoleUserIf(swap->output(), "Reshape") : nullptr;
  const Shape image = split.input(0)->shape;
  const Shape grouped = split.output()->shape;
  if (merge == nullptr || image.rank() != 4 || grouped.rank() != 5 ||
      PermutationOf(*swap) != IntVector{0, 2, 1, 3, 4} ||
      !ProvablyEqual(merge->output()->shape, image) || !ProvablyEqual(grouped[0], image[0]) ||
      !ProvablyEqual(SubShape(grouped, 3, 5), SubShape(image, 2, 4)) || grouped[1] <= 0 ||
      grouped[2] <= 0) {
    return false;
  }
  // Zeros copy the batch, height and width, which need not be known.
  const auto reshape_channels = [&model](Node& node, const IntVector& target) {
    node.SetOp("Reshape");
    node.SetInput(1, IntsConstant(model, node.output()->name + ":shape", target));
  };
  MakeInputChannelsLast(model, split, 0, 4);
  reshape_channels(split, {0, 0, 0, grouped[1], grouped[2]});
  swap->attrs.SetInts("perm", LastTwoSwapped(5));
  for (Node* node : {&split, swap}) {
    InferNode(*node);
    node->output()->in_source = false;
  }
  reshape_channels(*merge, {0, 0, 0, grouped[1] * grouped[2]});
  MakeOutputChannelsLast(model, *merge, 0, 4);
  return true;
}

}  // namespace lamina
