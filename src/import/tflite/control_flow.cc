// Subgraphs, as Lamina's If and Loop. Variables that they change become further results.

#include "base/limits.h"
#include "import/tflite/graph_builder.h"
#include "import/tflite/options.h"

namespace lamina::tflite {
namespace {

constexpr OptionLayout kIfOptions = {92, {{{"then"}, {"else"}}}};
constexpr OptionLayout kWhileOptions = {93, {{{"condition"}, {"body"}}}};
constexpr OptionLayout kCompositeOptions = {21, {{{}, {"body"}}}, OptionLayout::kSecondTable};
constexpr OptionLayout kCaseOptions = {
    23, {{{"branches", Option::kInts}}}, OptionLayout::kSecondTable};

std::unique_ptr<Graph> NewGraph(const std::string& id, std::string_view role) {
  auto graph = std::make_unique<Graph>();
  graph->name = fmt::format("{}/{}", id, role);
  return graph;
}

void AppendResult(Graph& graph, Value* value) {
  if (value == nullptr) ThrowUnsupported("it chooses among resources");
  graph.sink().SetInput(graph.sink().input_count(), value);
}

}  // namespace

// Each use of a subgraph is a copy, so a small file could otherwise unfold without bound.
void GraphBuilder::CountNesting(int64_t width) {
  nested_operators_ += width;
  if (nested_operators_ > limits::kMaxNodesFromFunctions) {
    ThrowOverLimit("the model's subgraphs unfold to more than {} nodes",
                   limits::kMaxNodesFromFunctions);
  }
  if (depth_ > limits::kMaxNesting) {
    ThrowOverLimit("subgraphs are nested more than {} deep, or one calls itself",
                   limits::kMaxNesting);
  }
}

GraphBuilder::Bindings GraphBuilder::Inline(int64_t subgraph, const Bindings& arguments,
                                            Graph& graph) {
  Scope scope{subgraph, file_.Subgraph(subgraph), graph};
  const std::vector<int> parameters = file_.List<int>(scope.source.inputs());
  if (parameters.size() != arguments.size()) {
    ThrowInvalid("subgraph {} takes {} inputs, and is given {}", subgraph, parameters.size(),
                 arguments.size());
  }
  for (size_t index = 0; index < parameters.size(); ++index) {
    Bind(scope, parameters[index], arguments[index]);
  }
  ++depth_;
  CountNesting(1);
  BuildOperators(scope);
  --depth_;
  return ReadAll(scope, file_.List<int>(scope.source.outputs()));
}

// Gives the results the names of the operator's outputs.
void GraphBuilder::BindResults(Site& site, const Bindings& results) {
  if (results.size() != site.outputs.size()) {
    ThrowInvalid("it has {} outputs, and its subgraph {}", site.outputs.size(), results.size());
  }
  for (size_t index = 0; index < results.size(); ++index) {
    const int tensor = site.outputs[index];
    if (results[index].value == nullptr) {
      Bind(site.scope, tensor, results[index]);
      continue;
    }
    Value* named = Define(site.scope, tensor);
    site.scope.graph.Insert(nullptr, "Identity", {results[index].value}, {named})->provenance = {
        .name = named->name + ":result", .shared_layers = {site.id}};
  }
}

// The new node is the graph's last.
GraphBuilder::Bindings GraphBuilder::Branch(const std::string& id, Graph& graph, Value* condition,
                                            BranchBuilder then_branch, BranchBuilder else_branch) {
  file_.CountUnfolded(2 * std::ssize(contents_) * int64_t{sizeof(void*)});
  std::unique_ptr<Graph> taken = NewGraph(id, "then");
  std::unique_ptr<Graph> other = NewGraph(id, "else");
  std::vector<Value*> contents = contents_;
  Bindings results = then_branch(*taken);
  std::swap(contents, contents_);
  const Bindings other_results = else_branch(*other);
  if (results.size() != other_results.size()) {
    ThrowInvalid("its branches have {} and {} outputs", results.size(), other_results.size());
  }
  std::vector<Value*> outputs;
  const auto choose = [&](Value* if_taken, Value* otherwise) {
    AppendResult(*taken, if_taken);
    AppendResult(*other, otherwise);
    return outputs.emplace_back(
        model_.NewValue(fmt::format("{}:{}", id, outputs.size()), if_taken->dtype));
  };
  for (size_t index = 0; index < results.size(); ++index) {
    Binding& result = results[index];
    if (result.value == nullptr && result.variable == other_results[index].variable) continue;
    result.value = choose(result.value, other_results[index].value);
  }
  for (size_t index = 0; index < contents.size(); ++index) {
    Value*& content = contents_[index];
    if (contents[index] != content) content = choose(contents[index], content);
  }
  Node& node = *graph.Insert(nullptr, kIfOp, {condition}, outputs);
  node.provenance.name = id;
  node.subgraphs.push_back(std::move(taken));
  node.subgraphs.push_back(std::move(other));
  return results;
}

void GraphBuilder::BuildIf(Site& site) {
  const Attributes options = ReadOptions(file_, site.source, kIfOptions);
  const Bindings arguments = ReadAll(site.scope, std::span(site.inputs).subspan(1));
  const Bindings results = Branch(
      site.id, site.scope.graph, ReadValue(site.scope, site.inputs[0]),
      [&](Graph& graph) { return Inline(options.Int("then"), arguments, graph); },
      [&](Graph& graph) { return Inline(options.Int("else"), arguments, graph); });
  site.scope.graph.nodes().back().provenance.layers = {site.id};
  BindResults(site, results);
}

// An index that names no subgraph takes the last.
GraphBuilder::Bindings GraphBuilder::BranchAmong(const std::string& id, Graph& graph, Value* index,
                                                 std::span<const int64_t> subgraphs, int64_t first,
                                                 const Bindings& arguments) {
  const auto take = [&](Graph& branch) { return Inline(subgraphs[first], arguments, branch); };
  if (first + 1 == std::ssize(subgraphs)) return take(graph);
  const std::string name = fmt::format("{}:case_{}", id, first);
  const auto number = static_cast<int32_t>(first);
  Value* constant = model_.NewConstant(name + ":index", Tensor::Copy(DType::kInt32, {}, &number));
  Value* is_chosen = model_.NewValue(name + ":test");
  graph.Insert(nullptr, "Equal", {index, constant}, {is_chosen})->provenance = {
      .name = is_chosen->name, .shared_layers = {id}};
  Bindings results = Branch(name, graph, is_chosen, take, [&](Graph& rest) {
    ++depth_;
    Bindings later = BranchAmong(id, rest, index, subgraphs, first + 1, arguments);
    --depth_;
    return later;
  });
  graph.nodes().back().provenance.shared_layers = {id};
  return results;
}

void GraphBuilder::BuildCase(Site& site) {
  const Attributes options = ReadOptions(file_, site.source, kCaseOptions);
  const std::span<const int64_t> branches = options.Ints("branches");
  if (branches.empty()) ThrowInvalid("it has no branches");
  const Bindings results =
      BranchAmong(site.id, site.scope.graph, ReadValue(site.scope, site.inputs[0]), branches, 0,
                  ReadAll(site.scope, std::span(site.inputs).subspan(1)));
  if (branches.size() == 1) {
    RemoveLayer(site, "alias");
  } else {
    site.scope.graph.nodes().back().provenance = {.name = site.id, .layers = {site.id}};
  }
  BindResults(site, results);
}

// Lamina's loops test after each trip, so the condition is built twice.
void GraphBuilder::BuildWhile(Site& site) {
  file_.CountUnfolded(std::ssize(contents_) * int64_t{sizeof(Value)});
  const Attributes options = ReadOptions(file_, site.source, kWhileOptions);
  const auto test = [&](const Bindings& arguments, Graph& graph) {
    const Bindings results = Inline(options.Int("condition"), arguments, graph);
    if (results.size() != 1 || results[0].value == nullptr) {
      ThrowInvalid("its condition must give one tensor");
    }
    return results[0].value;
  };
  Bindings outer = ReadAll(site.scope, site.inputs);
  std::vector<Value*> inputs = {nullptr, test(outer, site.scope.graph)};
  std::vector<Value*> outer_contents = contents_;

  // Everything enters the body as a stand-in. What comes out unchanged is then not carried, so that
  // weights stay constants.
  const auto stand_in = [&](const Value* value) {
    return value != nullptr ? model_.NewValue(Claim(taken_names_, value->name), value->dtype)
                            : nullptr;
  };
  Bindings entering = outer;
  for (Binding& binding : entering) binding.value = stand_in(binding.value);
  for (Value*& content : contents_) content = stand_in(content);
  const std::vector<Value*> entering_contents = contents_;
  std::unique_ptr<Graph> body = NewGraph(site.id, "body");
  const Bindings leaving = Inline(options.Int("body"), entering, *body);
  if (leaving.size() != entering.size()) {
    ThrowInvalid("its body has {} inputs, but {} outputs", entering.size(), leaving.size());
  }
  body->inputs = {model_.NewValue(site.id + ":trip"), model_.NewValue(site.id + ":condition")};
  AppendResult(*body, test(leaving, *body));

  std::vector<Value*> outputs;
  std::vector<std::pair<Value*, Value*>> unchanged;
  const auto carry = [&](Value* before, Value* parameter, Value* result) {
    if (parameter == result) return unchanged.emplace_back(parameter, before).second;
    inputs.push_back(before);
    body->inputs.push_back(parameter);
    AppendResult(*body, result);
    return outputs.emplace_back(
        model_.NewValue(fmt::format("{}:{}", site.id, outputs.size()), before->dtype));
  };
  for (size_t index = 0; index < outer.size(); ++index) {
    if (leaving[index].variable != outer[index].variable) {
      ThrowUnsupported("it chooses among resources");
    }
    Value*& value = outer[index].value;
    if (value != nullptr) value = carry(value, entering[index].value, leaving[index].value);
  }
  for (size_t index = 0; index < contents_.size(); ++index) {
    contents_[index] = carry(outer_contents[index], entering_contents[index], contents_[index]);
  }
  for (const auto& [parameter, before] : unchanged) parameter->ReplaceAllUsesWith(before);
  AddNode(site, kLoopOp, inputs, outputs).subgraphs.push_back(std::move(body));
  BindResults(site, outer);
}

void GraphBuilder::BuildDecomposition(Site& site) {
  const int64_t body = ReadOptions(file_, site.source, kCompositeOptions).Int("body");
  BindResults(site, Inline(body, ReadAll(site.scope, site.inputs), site.scope.graph));
  RemoveLayer(site, "alias");
}

}  // namespace lamina::tflite
