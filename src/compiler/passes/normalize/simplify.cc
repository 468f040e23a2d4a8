#include <algorithm>

#include "compiler/passes/containers/container_resolver.h"
#include "compiler/passes/narrow/narrow_form.h"
#include "compiler/passes/normalize/constant_folder.h"
#include "compiler/passes/normalize/control_flow_types.h"
#include "compiler/passes/normalize/shape_values.h"
#include "compiler/passes/normalize/transposed_weights.h"
#include "compiler/passes/passes.h"
#include "compiler/rewrite.h"
#include "graph/composite.h"
#include "ops/forms/blocks.h"

namespace lamina {
namespace {

// Carried shapes nearly always settle in two rounds; past this many, they are left unknown.
constexpr int kMaxWideningRounds = 4;

bool PassesInputThrough(const Node& node) {
  const Value* input = node.input(0);
  const Value* output = node.output();
  if (node.op == "Identity") return true;
  if (node.op == "Cast") return input->dtype == output->dtype;
  if (node.op == "Concat") return node.input_count() == 1;
  if (node.op == "Dropout") {
    return UsesOnlyFirstOutput(node) && (node.input(2) == nullptr || ScalarOf(node.input(2)) == 0);
  }
  if (node.op == "Pad" || node.op == "Slice") {
    // With the shape unchanged, only a negative pad or step can move anything.
    const std::optional<IntVector> amounts =
        node.op == "Pad" ? ListOperand(node, "pads", 1) : ListOperand(node, "steps", 4);
    const auto is_negative = [](int64_t amount) { return amount < 0; };
    return amounts && std::none_of(amounts->begin(), amounts->end(), is_negative) &&
           ProvablyEqual(input->shape, output->shape);
  }
  if (node.def->is_view || node.op == "Expand") return ProvablyEqual(input->shape, output->shape);
  return false;
}

bool MayDropOut(const Node& node) {
  return node.op == "Dropout" && node.input(2) != nullptr && ScalarOf(node.input(2)) != 0;
}

// Walks the graph once, in order, since a folded value can make a later shape known, and a known
// shape can make a later value constant.
class Simplifier {
 public:
  Simplifier(Model& model, const SimplifyOptions& options)
      : model_(model), options_(options), folder_(model), containers_(model) {}

  void VisitGraph(Graph& graph) {
    for (Value* input : graph.inputs) NameUnknownDims(*input);
    graph.ForEachNode([this](Node& node) { Visit(node); });
  }

 private:
  void Visit(Node& node) {
    if (ContainerResolver::Handles(node)) return VisitContainer(node);
    if (!node.subgraphs.empty()) return VisitControlFlow(node);
    if (node.composite != nullptr) return VisitComposite(node);
    if (MayDropOut(node)) node.SetOp("lamina.TrainingDropout", node.attrs);
    InferNode(node);
    WithContext(node, [&] { shape_values_.Propagate(node); });
    for (Value* output : node.outputs()) NameUnknownDims(*output);
    if (!guessing_) Rewrite(node);
  }

  void VisitComposite(Node& node) {
    std::vector<Node*> parts;
    WithContext(node, [&] { parts = Expansion::Expand(model_, node); });
    for (Node* part : parts) Visit(*part);
  }

  void VisitContainer(Node& node) {
    std::vector<Node*> parts;
    WithContext(node, [&] { parts = containers_.Visit(node, !guessing_); });
    for (Node* part : parts) Visit(*part);
  }

  void Rewrite(Node& node) {
    if (node.op == "CastLike") {
      node.SetOp("Cast", {{"to", static_cast<int64_t>(node.output()->dtype)}});
      node.SetInputs({node.input(0)});
    }
    const bool dequantizes = node.op == "DequantizeLinear" || node.op == fused::kUnpackNibbles;
    const bool kept = (options_.keep_dequantized_weights && dequantizes) ||
                      (options_.keep_transposed_weights && IsBetterLeftUnfolded(node));
    if (!kept && Fold(node)) return;
    if (std::optional<Tensor> contents = shape_values_.KnownContents(*node.output())) {
      node.output()->SetConstant(*std::move(contents));
      return model_.Drop(&node, "folded");
    }
    if (!options_.keep_aliases && PassesInputThrough(node))
      return Bypass(model_, node, node.input(0));
    if (node.op == "Reshape" && !node.input(1)->is_constant()) {
      if (const std::optional<Shape> target = shape_values_.ConstantTarget(node)) {
        node.SetInput(1, IntsConstant(model_, node.output()->name + ":shape", target->dims()));
        node.attrs.Erase("allowzero");
        InferNodeKeepingShape(node);
      }
    }
  }

  bool Fold(Node& node) {
    const bool turns = options_.keep_transposed_weights && TurnsWeightsOfProducts(node);
    if (!turns) return folder_.TryFold(node);
    Value& weights = *node.input(0);
    Value& turned = *node.output();
    if (!folder_.TryFold(node)) return false;
    ReadThroughTranspose(model_, weights, turned);
    return true;
  }

  // Checks the new operands without losing the symbols that the old ones gave.
  static void InferNodeKeepingShape(Node& node) {
    const Shape shape = node.output()->shape;
    InferNode(node);
    if (!node.output()->shape.is_static()) node.output()->shape = shape;
  }

  void VisitControlFlow(Node& node) {
    WithContext(node, [&] { TypeSubgraphInputs(node); });
    if (node.op == kIfOp && node.input(0)->is_constant() && !guessing_) return TakeBranch(node);
    if (node.op == kIfOp) {
      VisitBranches(node);
    } else if (node.op == kCallOp) {
      VisitCall(node);
    } else {
      VisitLoop(node);
    }
    WithContext(node, [&] { TypeOutputsFromSubgraphs(node); });
    for (Value* output : node.outputs()) NameUnknownDims(*output);
  }

  void TakeBranch(Node& node) {
    Graph& branch = *node.subgraphs[ScalarOf(node.input(0)) != 0 ? 0 : 1];
    const std::vector<Node*> taken = SpliceSubgraph(node, branch);
    model_.Drop(&node, "folded");
    for (Node* inner : taken) Visit(*inner);
  }

  // A model may have one branch for each of two input sizes. The one that does not suit the
  // compiled shapes is then an error only if it is taken.
  void VisitBranches(Node& node) {
    std::optional<Error> failure;
    size_t failed = 0;
    for (size_t index = 0; index < 2; ++index) {
      try {
        VisitGraph(*node.subgraphs[index]);
      } catch (const Error& error) {
        if (failure || guessing_ || error.kind() != ErrorKind::kInvalid) throw;
        failure = error;
        failed = index;
      }
    }
    if (failure) ReplaceByFailure(*node.subgraphs[failed], *node.subgraphs[1 - failed], *failure);
  }

  void ReplaceByFailure(Graph& branch, const Graph& other_branch, const Error& error) {
    branch.ForEachNode([this](Node& inner) { model_.Drop(&inner, "dead"); });
    IntVector dtypes;
    std::vector<Value*> outputs;
    for (const Value* result : other_branch.outputs()) {
      dtypes.push_back(static_cast<int64_t>(result->dtype));
      outputs.push_back(
          model_.NewValue(fmt::format("{}:{}", branch.name, outputs.size()), result->dtype));
      outputs.back()->container = result->container;
    }
    Node* fail = branch.Insert(nullptr, kFailOp, {}, outputs,
                               {{"message", std::string(error.what())}, {"dtypes", dtypes}});
    fail->provenance = {.name = branch.name, .cause = "the branch cannot run on these shapes"};
    branch.sink().SetInputs(outputs);
  }

  void VisitCall(Node& node) {
    Graph& body = *node.subgraphs[0];
    for (int index = 0; index < node.input_count() && !guessing_; ++index) {
      // The body is this call's own, so its kernels can pack the weights that it is passed.
      if (node.input(index)->is_constant())
        body.inputs[index]->ReplaceAllUsesWith(node.input(index));
    }
    VisitGraph(body);
    for (size_t index = 0; index < node.outputs().size() && !guessing_; ++index) {
      Value* result = body.outputs()[index];
      if (result->is_constant()) node.outputs()[index]->ReplaceAllUsesWith(result);
    }
  }

  // Nothing may be folded until the carried shapes are known to hold on every trip. Loops inside
  // a guess make none of their own, which keeps nesting from costing exponential time.
  void VisitLoop(Node& node) {
    if (guessing_ || !SettleCarriedShapes(node)) ForgetCarriedShapes(node);
    VisitGraph(*node.subgraphs[0]);
  }

  bool SettleCarriedShapes(Node& node) {
    guessing_ = true;
    bool settled = false;
    try {
      for (int round = 0; round < kMaxWideningRounds && !settled; ++round) {
        node.subgraphs[0]->ForEachNode([this](Node& inner) { Visit(inner); });
        settled = !WidenCarriedInputs(node);
      }
    } catch (const Error&) {
      settled = false;  // A real fault shows again when the body is visited in earnest.
    }
    guessing_ = false;
    return settled;
  }

  // So that later tensors can be known to share them.
  void NameUnknownDims(Value& value) {
    if (!value.container.is_plain()) return;
    for (int axis = 0; axis < value.shape.rank(); ++axis) {
      if (value.shape[axis] != kUnknownDim || guessing_) continue;
      value.shape[axis] = SymbolDim(std::ssize(model_.symbols));
      model_.symbols.emplace_back();
    }
  }

  static void WithContext(const Node& node, FunctionRef<void()> work) {
    try {
      work();
    } catch (const Error& error) {
      RethrowWithContext(error, Describe(node));
    }
  }

  Model& model_;
  SimplifyOptions options_;
  ConstantFolder folder_;
  ContainerResolver containers_;
  ShapeValues shape_values_;
  bool guessing_ = false;  // While a loop's carried shapes are only assumed.
};

}  // namespace

void Simplify(Model& model, const SimplifyOptions& options) {
  Simplifier(model, options).VisitGraph(model.main);
  RemoveDeadNodes(model, "folded");
}

}  // namespace lamina
