#pragma once

#include <string>
#include <vector>

#include "compiler/lower.h"
#include "graph/graph.h"

namespace lamina {

// Builds small graphs and lowers them as they are, with reference kernels.
class ModelBuilder {
 public:
  Graph& main() { return model_.main; }

  int64_t Symbol(const std::string& name) {
    model_.symbols.push_back(name);
    return SymbolDim(std::ssize(model_.symbols) - 1);
  }

  Value* Input(Graph& graph, DType dtype, const Shape& shape) {
    return graph.inputs.emplace_back(model_.NewValue(NextName("input"), dtype, shape));
  }

  template <typename T>
  Value* Constant(const Shape& shape, std::initializer_list<T> values) {
    return model_.NewConstant(NextName("constant"),
                              Tensor::Copy(DTypeOf<T>(), shape, values.begin()));
  }

  Value* Op(Graph& graph, std::string_view op, const std::vector<Value*>& inputs,
            const Attributes& attributes = {}) {
    Node* node =
        graph.Insert(nullptr, op, inputs, {model_.NewValue(NextName("value"))}, attributes);
    node->provenance.name = NextName(op);
    node->provenance.layers = {node->provenance.name};
    InferNode(*node);
    return node->output();
  }

  // A node with subgraphs, which the caller fills. Its outputs have unknown shapes.
  Node& Control(Graph& graph, std::string_view op, const std::vector<Value*>& inputs,
                const std::vector<DType>& output_types) {
    std::vector<Value*> outputs;
    outputs.reserve(output_types.size());
    for (const DType dtype : output_types)
      outputs.push_back(model_.NewValue(NextName("value"), dtype));
    Node* node = graph.Insert(nullptr, op, inputs, outputs);
    node->provenance.name = NextName(op);
    for (int count = op == kIfOp ? 2 : 1; count > 0; --count) {
      node->subgraphs.push_back(std::make_unique<Graph>());
    }
    return *node;
  }

  ProgramDef Finish(const std::vector<Value*>& outputs) {
    main().sink().SetInputs(outputs);
    for (const Value* output : outputs) model_.output_names.push_back(output->name);
    ProgramDef program = Lower(model_);
    program.executor = ExecutorKind::kVm;
    for (Call& call : program.calls)
      call.variant = call.def != nullptr ? &ReferenceVariant() : nullptr;
    return program;
  }

 private:
  std::string NextName(std::string_view stem) { return fmt::format("{}{}", stem, names_++); }

  Model model_;
  int names_ = 0;
};

// (trips: int64, x: float32[n]) -> (y, every y). Trip i adds x to y, which starts as x, if i is a
// multiple of 4, and otherwise negates y. The functions are main, body, then and else.
inline ProgramDef BranchingLoopProgram() {
  ModelBuilder b;
  Value* trips = b.Input(b.main(), DType::kInt64, {});
  Value* x = b.Input(b.main(), DType::kFloat32, {b.Symbol("n")});
  Node& loop =
      b.Control(b.main(), kLoopOp, {trips, nullptr, x}, {DType::kFloat32, DType::kFloat32});
  Graph& body = *loop.subgraphs[0];
  Value* trip = b.Input(body, DType::kInt64, {});
  Value* condition = b.Input(body, DType::kBool, {});
  Value* y = b.Input(body, DType::kFloat32, x->shape);
  Value* remainder = b.Op(body, "Mod", {trip, b.Constant<int64_t>({}, {4})});
  Value* is_multiple = b.Op(body, "Equal", {remainder, b.Constant<int64_t>({}, {0})});
  Node& choice = b.Control(body, kIfOp, {is_multiple}, {DType::kFloat32});
  choice.subgraphs[0]->sink().SetInputs({b.Op(*choice.subgraphs[0], "Add", {y, x})});
  choice.subgraphs[1]->sink().SetInputs({b.Op(*choice.subgraphs[1], "Neg", {y})});
  Value* flat = b.Op(body, "Reshape", {choice.output(), b.Constant<int64_t>({1}, {-1})});
  body.sink().SetInputs({condition, flat, flat});
  return b.Finish(loop.outputs());
}

// The message of the Error that `work` throws, or "no error".
inline std::string MessageOfError(FunctionRef<void()> work) {
  try {
    work();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

}  // namespace lamina
