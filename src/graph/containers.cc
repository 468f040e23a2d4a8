#include "graph/containers.h"

#include <algorithm>

namespace lamina {
namespace {

constexpr Arity kOneOrMore = {1, Arity::kAny};

constexpr Composite kContainerComposites[] = {
    {.name = "ConcatFromSequence", .attributes = "axis new_axis"},
    {.name = "Optional", .inputs = {0, 1}, .attributes = "type"},
    {.name = "OptionalGetElement"},
    {.name = "OptionalHasElement", .inputs = {0, 1}},
    {.name = "SequenceAt", .inputs = {2, 2}},
    {.name = "SequenceConstruct", .inputs = kOneOrMore},
    {.name = "SequenceEmpty", .inputs = {0, 0}, .attributes = "dtype"},
    {.name = "SequenceErase", .inputs = {1, 2}},
    {.name = "SequenceInsert", .inputs = {2, 3}},
    {.name = "SequenceLength"},
    {.name = kSequenceMapOp, .inputs = kOneOrMore, .outputs = kOneOrMore},
    {.name = "SplitToSequence", .inputs = {1, 2}, .attributes = "axis keepdims"},
    {.name = kZipMapOp, .attributes = "classlabels_int64s classlabels_strings"},
    {.name = kAssembleOp, .inputs = {1, 3}, .attributes = "kind dims"},
};

}  // namespace

std::span<const Composite> ContainerComposites() { return kContainerComposites; }

const Composite* FindContainerComposite(std::string_view name) {
  const auto* found = std::find_if(std::begin(kContainerComposites), std::end(kContainerComposites),
                                   [name](const Composite& entry) { return entry.name == name; });
  return found != std::end(kContainerComposites) ? found : nullptr;
}

}  // namespace lamina
