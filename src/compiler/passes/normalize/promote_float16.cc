#include <unordered_map>

#include "compiler/passes/passes.h"
#include "compiler/rewrite.h"

namespace lamina {
namespace {

Attributes CastTo(DType dtype) { return {{"to", static_cast<int64_t>(dtype)}}; }

// Wraps every float16 or bfloat16 node in casts, and lets consecutive ones pass float32 to each
// other. So values are rounded to float16 only by the model's own casts and at the edges of graphs,
// unless the build is exact.
class Float16Promoter {
 public:
  explicit Float16Promoter(Model& model) : model_(model) {}

  bool Run() {
    model_.ForEachGraph([this](Graph& graph) {
      widened_here_.clear();
      graph.ForEachNode([this](Node& node) { Promote(node); });
    });
    return changed_;
  }

 private:
  // A float32 value that takes over the name of `narrow`.
  Value* WideTwin(Value& narrow) {
    Value* wide = model_.NewValue(narrow.name, ComputeType(narrow.dtype), narrow.shape);
    wide->in_source = std::exchange(narrow.in_source, false);
    narrow.name += fmt::format(":{}", DTypeName(narrow.dtype));
    if (!model_.exact) wide_sources_[&narrow] = wide;
    return wide;
  }

  void Promote(Node& node) {
    if (node.def == nullptr || node.op == "BitCast") return;
    // It reads only a shape, and rounding its draws afterwards could give the upper end.
    if (node.op == "RandomUniformLike") return;
    // These only move elements, and widening a whole sequence for each would take quadratic time.
    if (node.op.starts_with("lamina.Sequence")) return;
    if (node.op == "Cast" || node.op == "Shape" || node.op == "Size") {
      if (const auto wide = wide_sources_.find(node.input(0)); wide != wide_sources_.end()) {
        node.SetInput(0, wide->second);
      }
      return;
    }
    // A table of embeddings stays half the size, and only the rows that are read are widened.
    if (node.op == "Gather" && node.input(0)->is_constant()) return;

    bool promoted = false;
    for (int index = 0; index < node.input_count(); ++index) {
      Value* input = node.input(index);
      if (input == nullptr || !IsStorageOnly(input->dtype)) continue;
      node.SetInput(index, Widened(*input, node));
      promoted = true;
    }
    if (promoted) NarrowOutputs(node);
    changed_ = changed_ || promoted;
  }

  Value* Widened(Value& half, Node& user) {
    if (const auto wide = wide_sources_.find(&half); wide != wide_sources_.end())
      return wide->second;
    Value*& wide = widened_here_[&half];
    if (wide == nullptr) {
      wide = Emit(model_, user, half.name + ":float32", "Cast", {&half}, CastTo(DType::kFloat32));
      if (Node* cast = wide->producer()) cast->provenance = {.name = wide->name, .cause = kCause};
    }
    return wide;
  }

  void NarrowOutputs(Node& node) {
    const std::vector<Value*> halves = node.outputs();
    std::vector<Value*> outputs = halves;
    for (Value*& output : outputs) {
      if (IsStorageOnly(output->dtype)) output = WideTwin(*output);
    }
    node.SetOutputs(outputs);
    for (size_t index = 0; index < outputs.size(); ++index) {
      if (outputs[index] == halves[index]) continue;
      Node* cast = node.graph().InsertAfter(&node, "Cast", {outputs[index]}, {halves[index]},
                                            CastTo(halves[index]->dtype));
      cast->provenance = {.name = halves[index]->name, .cause = kCause};
    }
  }

  static constexpr const char* kCause = "float16 is computed in float32";

  Model& model_;
  std::unordered_map<const Value*, Value*> wide_sources_;  // Of float16 values that were narrowed.
  std::unordered_map<const Value*, Value*> widened_here_;  // Casts in the current graph.
  bool changed_ = false;
};

}  // namespace

bool PromoteFloat16(Model& model) { return Float16Promoter(model).Run(); }

}  // namespace lamina
