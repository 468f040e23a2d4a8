#pragma once

#include <string>
#include <vector>

#include "fit/layers/form.h"
#include "graph/graph.h"

namespace lamina::fit {

// One use of a tensor of float weights. Nodes are given by their place in AllNodes, and values by
// name, so that it holds for every clone of the model.
struct WeightedLayer {
  enum Kind : uint8_t { kConvolution, kProduct, kTable, kOther };

  std::string name;
  std::string op;
  Kind kind = kOther;
  int node = 0;
  int weights_input = 1;
  // The node of the main graph that is, or holds, the layer.
  int anchor = 0;
  std::string input;
  std::string output;  // After the bias.
  Attributes attrs;

  std::string weights_name;
  Tensor weights;
  DType source_dtype = DType::kFloat32;  // As the source stores them.
  int channel_axis = 0;
  bool reads_transposed = false;  // Through a Transpose of the weights.

  // Where a correction can be added, if anywhere: the node itself, or the Add after a MatMul.
  int bias_node = -1;
  int bias_input = 0;

  // Layers that share weights or a node take one form. This is the first of them.
  int leader = 0;
  bool shares_weights = false;
  bool is_replaceable = true;  // Otherwise the file has its weights in a form that must stay.
  std::vector<Form> forms;     // Those that its whole group can take.

  bool is_nested() const { return anchor != node; }
  bool Allows(Form form) const;
  int64_t channels() const { return weights.shape()[channel_axis]; }
  int64_t depth() const { return weights.shape().element_count() / channels(); }
};

using Layers = std::vector<WeightedLayer>;

// The main graph's nodes in order, and then those of its subgraphs.
std::vector<Node*> AllNodes(Model& model);

// The model must be normalised, and its values' names unique.
Layers FindLayers(Model& model);

// Every layer in `form`, or if it cannot be, in the nearest one that it allows.
Choice UniformChoice(const Layers& layers, Form form, Between between = Between::kFloats);

}  // namespace lamina::fit
