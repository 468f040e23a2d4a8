#pragma once

#include <map>
#include <optional>
#include <set>
#include <unordered_map>

#include "graph/graph.h"
#include "import/tflite/builtins/builtin.h"
#include "import/tflite/encoding.h"
#include "import/tflite/model_file.h"
#include "import/unsupported.h"

namespace lamina::tflite {

// Makes a node of each operator. Those that compute are composites, which builtins/ expands.
// Subgraphs and variables become plain data flow here: see control_flow.cc and variables.cc.
class GraphBuilder {
 public:
  GraphBuilder(ModelFile& file, Model& model) : file_(file), model_(model) {}

  // `signature` may be null, for the first subgraph.
  UnsupportedLayers Build(const schema::Signature* signature);

 private:
  // Something that outlasts a run: a resource, or a tensor that its operator updates.
  struct Variable {
    std::string name;
    Value* state = nullptr;  // What it holds as a run starts. It has no type until it is used.
    Tensor initial;
    Tensor keys;  // Of a hash table, whose values are `initial`.
  };

  // What a tensor is, in one use of its subgraph.
  struct Binding {
    Value* value = nullptr;
    int variable = -1;        // Of a resource, which has no value.
    int stored_weights = -1;  // The constant tensor that it is dequantised from, if any.
  };
  using Bindings = std::vector<Binding>;

  // One use of a subgraph.
  struct Scope {
    int64_t index;
    const schema::Subgraph& source;
    Graph& graph;
    std::unordered_map<int, Binding> tensors = {};
  };

  // An operator that is being built.
  struct Site {
    Scope& scope;
    const schema::Operator& source;
    std::string id;
    std::vector<int> inputs;
    std::vector<int> outputs;
  };

  // graph_builder.cc
  void NamePorts(Scope& scope, const schema::Signature* signature);
  void DeclareInput(Scope& scope, int tensor);
  void BuildOperators(Scope& scope);
  void BuildOperator(Scope& scope, const schema::Operator& source);
  bool BuildStructural(const std::string& op, Site& site);
  void BuildComposite(const Builtin& builtin, Site& site);
  void BuildDensify(Site& site);
  void Refuse(const std::string& cause, Site& site);
  Node& AddNode(Site& site, std::string_view op, const std::vector<Value*>& inputs,
                const std::vector<Value*>& outputs, Attributes attributes = {});
  void RemoveLayer(const Site& site, std::string_view reason);
  static void RequireOperands(const Site& site, Arity inputs, Arity outputs);

  static const schema::Tensor& TensorOf(const Scope& scope, int tensor);
  std::string NameOf(const Scope& scope, int tensor);
  Binding Read(Scope& scope, int tensor);
  Value* ReadValue(Scope& scope, int tensor);
  Bindings ReadAll(Scope& scope, std::span<const int> tensors);
  Value* NewValueFor(const Scope& scope, int tensor);
  void Bind(Scope& scope, int tensor, const Binding& binding);
  Value* Define(Scope& scope, int tensor);

  // control_flow.cc
  using BranchBuilder = FunctionRef<Bindings(Graph&)>;
  Bindings Inline(int64_t subgraph, const Bindings& arguments, Graph& graph);
  Bindings Branch(const std::string& id, Graph& graph, Value* condition, BranchBuilder then_branch,
                  BranchBuilder else_branch);
  Bindings BranchAmong(const std::string& id, Graph& graph, Value* index,
                       std::span<const int64_t> subgraphs, int64_t first,
                       const Bindings& arguments);
  void BindResults(Site& site, const Bindings& results);
  void CountNesting(int64_t width);
  void BuildIf(Site& site);
  void BuildCase(Site& site);
  void BuildWhile(Site& site);
  void BuildDecomposition(Site& site);

  // variables.cc
  void FindVariables();
  int AddVariable(const std::string& key, std::string name);
  std::optional<std::pair<std::string, std::string>> ResourceOf(const schema::Operator& op);
  int VariableOfTensor(const Scope& scope, int tensor);
  int ReadResource(Site& site);
  void TypeVariable(int variable, const Scope& scope, int tensor);
  void DeclareStates();
  void BuildHandle(Site& site);
  void BuildRead(Site& site);
  void BuildAssign(Site& site);
  void BuildCallOnce(Site& site);
  void BuildTableImport(Site& site);
  void BuildTableFind(Site& site);
  void BuildTableSize(Site& site);
  void EvaluateNodes(Graph& graph);

  ModelFile& file_;
  Model& model_;
  UnsupportedLayers unsupported_;
  int depth_ = 0;
  int64_t nested_operators_ = 0;
  std::unordered_map<std::string, int> taken_ids_;
  std::unordered_map<std::string, int> taken_names_;
  std::map<std::pair<int64_t, int>, std::string> port_names_;  // By subgraph and tensor.
  std::map<std::pair<int64_t, int>, Value*> constants_;

  std::vector<Variable> variables_;
  std::map<std::string, int> variables_by_key_;
  std::vector<Value*> contents_;    // Of each variable, at the operator that is being built.
  std::set<int64_t> initializers_;  // The subgraphs that CALL_ONCE has run.
};

// `name` itself the first time, then "name#2" and so on.
std::string Claim(std::unordered_map<std::string, int>& taken, const std::string& name);

}  // namespace lamina::tflite
