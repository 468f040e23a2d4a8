#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "graph/containers.h"

namespace lamina {

// Simplify's part for containers. It expands SequenceMap, and follows which tensors each sequence
// and optional holds, so that reading them needs no container at run time. LowerContainers deals
// with the rest.
class ContainerResolver {
 public:
  explicit ContainerResolver(Model& model) : model_(model) {}

  static bool Handles(const Node& node);

  // Call it on each such node in order. It types the outputs or else replaces the node, and then
  // returns the new nodes, which are yet to be visited. `shapes_are_final` allows it to rely on
  // the shapes of the inputs.
  std::vector<Node*> Visit(Node& node, bool shapes_are_final);

 private:
  // A tensor, or a stretch along one of its axes that has not been cut out yet.
  struct Element {
    Value* tensor = nullptr;
    bool is_piece = false;
    bool drops_axis = false;
    int axis = 0;
    int64_t begin = 0;
    int64_t end = 0;
  };
  using Elements = std::vector<Element>;

  const Elements* ElementsOf(const Value* container) const;
  std::optional<Elements> ElementsAfter(const Node& node) const;
  static std::optional<Elements> PiecesOf(const Node& split);
  static Value* Cut(Expansion& steps, const Element& element);

  std::vector<Node*> ResolveRead(Node& node);
  std::vector<Node*> ResolveConcat(Node& node, const Elements& elements);
  std::optional<int64_t> UnrolledLength(Node& map) const;
  std::vector<Node*> UnrollMap(Node& map, int64_t length);

  Model& model_;
  std::unordered_map<const Value*, Elements> known_;
  int64_t known_elements_ = 0;
  int64_t unrolled_nodes_ = 0;
};

}  // namespace lamina
