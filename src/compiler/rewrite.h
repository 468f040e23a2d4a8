#pragma once

#include <optional>
#include <vector>

#include "graph/graph.h"

// What the passes share for matching and rewriting graphs.
namespace lamina {

using IntVector = std::vector<int64_t>;

// The producer of `value` if it is an `op`, else null. `value` may be null.
Node* ProducerIf(const Value* value, std::string_view op);
// The same, if `user` is also its only user and in the same graph, so that the two can be fused.
Node* ExclusiveProducerIf(const Value* value, std::string_view op, const Node& user);
// The only user of `value` if it is an `op` in the same graph as the producer, else null.
Node* SoleUserIf(const Value* value, std::string_view op);
// The input of a two-input node that is not `value`.
Value* OtherInput(const Node& node, const Value* value);
bool UsesOnlyFirstOutput(const Node& node);

// The value of a constant with one element. `value` may be null.
std::optional<double> ScalarOf(const Value* value);
// A list that older opsets give as an attribute and newer ones as an input. It is empty if the
// node has neither, and nothing if it is not constant.
std::optional<IntVector> ListOperand(const Node& node, std::string_view attribute, int input);
// A Transpose's permutation, or an empty list if it depends on an unknown rank.
IntVector PermutationOf(const Node& transpose);
IntVector IdentityPermutation(int rank);
IntVector LastTwoSwapped(int rank);
// The target of a Reshape to `shape`, if that has at most one unknown dimension and no zero.
std::optional<IntVector> ReshapeTargetFor(const Shape& shape);

Value* IntsConstant(Model& model, std::string name, std::span<const int64_t> values);
Value* FloatConstant(Model& model, std::string name, const Shape& shape, float fill);

// Adds a node before `before` and returns its one output, with its type inferred; or, if every
// input is constant, the constant result. The node shares the layers of `before`.
Value* Emit(Model& model, Node& before, std::string name, std::string_view op,
            const std::vector<Value*>& inputs, Attributes attributes = {});

// Splits a node's work in two: a new `op` after it takes the node's result and `operands`, and
// gives the original output. The result keeps that output's type and shape until it is inferred.
Node& AppendStage(Model& model, Node& node, std::string_view op, std::vector<Value*> operands);

// Whether `nodes` are in one graph, and nothing else reads what they compute but `last`'s outputs:
// not even the operator that is to replace them, among its `inputs`.
bool IsClosedGroup(const std::vector<Node*>& nodes, const Node& last,
                   const std::vector<Value*>& inputs);
inline constexpr const char* kNotClosed = "a result inside the pattern is needed elsewhere";

// Makes `last` into one `op` that does the work of all of `nodes`, a closed group that includes
// it, and names its row after `main`.
void FuseGroup(Model& model, const std::vector<Node*>& nodes, Node& last, const Node& main,
               std::string_view op, const std::vector<Value*>& inputs, Attributes attributes);

// `producer` takes over the work, the outputs and the place of `consumer`, its only user.
void AbsorbConsumer(Model& model, Node& producer, Node& consumer);

// Removes a node whose first output equals `value`, listing it as an alias.
void Bypass(Model& model, Node& node, Value* value);

// Moves a subgraph's nodes before `node`, and has the users of `node` read their results. Returns
// those nodes. `node` is left for the caller to drop.
std::vector<Node*> SpliceSubgraph(Node& node, Graph& subgraph);

}  // namespace lamina
