#pragma once

#include <map>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace lamina {

class Expansion;

// An operator that is defined by others, and so has no kernel and never reaches a program. An
// importer attaches it to a node, and the compiler expands it once the inputs' types are known.
struct Composite {
  std::string_view name;  // These four are as in OpDef.
  Arity inputs;
  Arity outputs;
  std::string_view attributes;
  // Inside a loop, the shapes that it sees may hold for the first trip alone. So it may rely on
  // ranks and feature sizes, but must read lengths with Dims.
  void (*expand)(Expansion& expansion) = nullptr;
};

// Checks the node's numbers of operands, and the names of its attributes.
void CheckSignature(const Composite& composite, const Node& node);

// Writes the nodes that replace a composite one. Their operators are of the newest opset.
class Expansion {
 public:
  // Replaces `node`, and returns the new nodes in order.
  static std::vector<Node*> Expand(Model& model, Node& node);

  // The same in steps, for a pass. With kInferLater it leaves the new nodes' outputs untyped.
  enum Inference { kInferNow, kInferLater };
  Expansion(Model& model, Node& node, Inference inference)
      : model_(model), node_(node), operands_(node), inference_(inference) {}
  std::vector<Node*> Finish();

  const Attributes& attrs() const { return node_.attrs; }
  Value* input(int index) const { return node_.input(index); }  // Null if it is omitted.
  Value* RequiredInput(int index) const;
  // For the checks of ops/operands.h.
  Operation operation() { return operands_.operation(); }
  // Those of the node's attributes that `names` lists.
  Attributes AttributesAmong(std::initializer_list<std::string_view> names) const;

  // Adds a node, and returns its output with the type inferred. Null inputs are omitted ones.
  Value* Add(std::string_view op, const std::vector<Value*>& inputs, Attributes attributes = {});
  std::vector<Value*> AddWithOutputs(int count, std::string_view op, std::vector<Value*> inputs,
                                     Attributes attributes = {});
  Node& AddNode(int output_count, std::string_view op, std::vector<Value*> inputs,
                Attributes attributes = {});
  // The producer of `value` does the main work: its row takes the layer's name. Returns `value`.
  Value* Main(Value* value);
  // Adds a loop over the first axis of `scanned`, whose body gives the next `states`. Returns the
  // last ones, and then the first state of every trip, stacked in the order of `scanned`.
  using ScanBody = FunctionRef<std::vector<Value*>(
      Expansion& body, const std::vector<Value*>& states, Value* slice)>;
  std::vector<Value*> Scan(const std::vector<Value*>& states, Value* scanned, bool backwards,
                           ScanBody build_body);

  Value* Constant(std::string_view role, Tensor tensor);
  Value* Ints(const std::vector<int64_t>& values);
  Value* Scalar(DType dtype, double value);
  // The sizes of the axes from `begin` up to `end`, as a vector. Negative axes count from the end.
  Value* Dims(Value* tensor, int begin, int end);
  Value* Dim(Value* tensor, int axis);  // As a scalar.
  Value* CountUpTo(Value* limit);       // 0, 1, ... below a scalar.
  Value* Cast(Value* tensor, DType dtype);
  Value* Transpose(Value* tensor, const std::vector<int64_t>& permutation);
  Value* Plus(Value* tensor, Value* addend);  // `addend` may be null.

  // Every output that is wanted must be set.
  bool Wants(int output) const;
  void SetOutput(int output, Value* value);

 private:
  std::string NameFor(std::string_view role);

  Model& model_;
  Node& node_;
  NodeOperands operands_;
  Inference inference_;
  std::vector<Node*> nodes_;
  Node* main_ = nullptr;
  std::map<int, Value*> results_;
  std::map<std::string, int> role_counts_;
};

}  // namespace lamina
