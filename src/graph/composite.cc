#include "graph/composite.h"

#include <algorithm>
#include <utility>

namespace lamina {
namespace {

// Has the node that computes `result` write `output` instead, which keeps the user's name for it.
void WriteInto(Value* result, Value* output) {
  Node& producer = *result->producer();
  std::vector<Value*> outputs = producer.outputs();
  std::replace(outputs.begin(), outputs.end(), result, output);
  producer.SetOutputs(outputs);
  result->ReplaceAllUsesWith(output);
}

}  // namespace

std::vector<Node*> Expansion::Expand(Model& model, Node& node) {
  CheckSignature(*node.composite, node);
  Expansion expansion(model, node, kInferNow);
  node.composite->expand(expansion);
  for (int index = 0; index < std::ssize(node.outputs()); ++index) {
    if (expansion.Wants(index) && !expansion.results_.contains(index)) {
      ThrowUnsupported("output {} is not supported", index);
    }
  }
  return expansion.Finish();
}

std::vector<Node*> Expansion::Finish() {
  for (const auto& [index, result] : results_) WriteInto(result, node_.output(index));
  if (!nodes_.empty()) {
    (main_ != nullptr ? main_ : nodes_.back())->provenance = node_.provenance;
    node_.provenance.layers.clear();
  }
  model_.Drop(&node_, "folded");
  return std::move(nodes_);
}

// By the rules for any operator, with a shape rule that accepts everything.
void CheckSignature(const Composite& composite, const Node& node) {
  const OpDef signature{.name = composite.name,
                        .inputs = composite.inputs,
                        .outputs = composite.outputs,
                        .attributes = composite.attributes,
                        .infer = [](const Operation& op) {
                          for (TensorView& output : op.outputs) output.dtype = DType::kFloat32;
                        }};
  NodeOperands operands(node);
  Operation op = operands.operation();
  op.def = &signature;
  InferOutputs(op);
}

Value* Expansion::RequiredInput(int index) const {
  if (input(index) == nullptr) ThrowInvalid("input {} is required", index);
  return input(index);
}

Attributes Expansion::AttributesAmong(std::initializer_list<std::string_view> names) const {
  Attributes chosen;
  for (const std::string_view name : names) {
    if (const AttributeValue* value = attrs().Find(name)) chosen.Set(name, *value);
  }
  return chosen;
}

std::string Expansion::NameFor(std::string_view role) {
  const std::string name =
      fmt::format("{}:{}", node_.provenance.name, role.substr(role.rfind('.') + 1));
  const int count = ++role_counts_[name];
  return count == 1 ? name : fmt::format("{}#{}", name, count);
}

Value* Expansion::Add(std::string_view op, const std::vector<Value*>& inputs,
                      Attributes attributes) {
  return AddWithOutputs(1, op, inputs, std::move(attributes))[0];
}

std::vector<Value*> Expansion::AddWithOutputs(int count, std::string_view op,
                                              std::vector<Value*> inputs, Attributes attributes) {
  return AddNode(count, op, std::move(inputs), std::move(attributes)).outputs();
}

Node& Expansion::AddNode(int output_count, std::string_view op, std::vector<Value*> inputs,
                         Attributes attributes) {
  while (!inputs.empty() && inputs.back() == nullptr) inputs.pop_back();
  const std::string name = NameFor(op);
  std::vector<Value*> outputs;
  outputs.reserve(output_count);
  for (int index = 0; index < output_count; ++index) {
    outputs.push_back(model_.NewValue(index == 0 ? name : fmt::format("{}:{}", name, index)));
  }
  Node* node = node_.graph().Insert(&node_, op, inputs, outputs, std::move(attributes));
  node->provenance = PartOf(node_, name);
  nodes_.push_back(node);
  if (inference_ == kInferNow) InferNode(*node);
  return *node;
}

std::vector<Value*> Expansion::Scan(const std::vector<Value*>& states, Value* scanned,
                                    bool backwards, ScanBody build_body) {
  std::vector<Value*> inputs = states;
  inputs.push_back(scanned);
  const std::vector<int64_t> direction = {backwards ? 1 : 0};
  const Inference inference = std::exchange(inference_, kInferLater);
  Node& scan = AddNode(static_cast<int>(inputs.size()), kScanOp, inputs,
                       {{"num_scan_inputs", int64_t{1}},
                        {"scan_input_directions", direction},
                        {"scan_output_directions", direction}});
  inference_ = inference;

  Graph& body = *scan.subgraphs.emplace_back(std::make_unique<Graph>());
  body.name = scan.provenance.name + "/body";
  for (const Value* input : inputs) {
    body.inputs.push_back(model_.NewValue(NameFor("carried"), input->dtype, input->shape));
    scan.output(static_cast<int>(body.inputs.size()) - 1)->dtype = input->dtype;
    scan.output(static_cast<int>(body.inputs.size()) - 1)->shape = input->shape;
  }
  body.inputs.back()->shape = SubShape(scanned->shape, 1, scanned->shape.rank());
  Node& stand_in = *body.Insert(nullptr, node_.op, {}, {}, node_.attrs);
  stand_in.provenance = PartOf(node_, body.name);
  Expansion inside(model_, stand_in, inference_);
  std::vector<Value*> results =
      build_body(inside, {body.inputs.begin(), body.inputs.end() - 1}, body.inputs.back());
  results.push_back(results.front());
  body.sink().SetInputs(results);
  body.Remove(&stand_in);

  Value& stacked = *scan.outputs().back();
  stacked.dtype = results.front()->dtype;
  stacked.shape = {scanned->shape[0]};
  for (const int64_t dim : results.front()->shape) stacked.shape.push_back(dim);
  return scan.outputs();
}

Value* Expansion::Main(Value* value) {
  main_ = value->producer();
  return value;
}

Value* Expansion::Constant(std::string_view role, Tensor tensor) {
  return model_.NewConstant(NameFor(role), std::move(tensor));
}

Value* Expansion::Ints(const std::vector<int64_t>& values) {
  return model_.NewConstant(NameFor("constant"),
                            Tensor::Copy(DType::kInt64, {std::ssize(values)}, values.data()));
}

Value* Expansion::Scalar(DType dtype, double value) {
  Tensor scalar = Tensor::Uninitialized(dtype, {});
  StoreFromDouble(dtype, scalar.data(), 0, value);
  return model_.NewConstant(NameFor("constant"), std::move(scalar));
}

Value* Expansion::Dims(Value* tensor, int begin, int end) {
  return Add("Shape", {tensor}, {{"start", int64_t{begin}}, {"end", int64_t{end}}});
}

Value* Expansion::Dim(Value* tensor, int axis) {
  return Add("Gather", {Add("Shape", {tensor}), Scalar(DType::kInt64, axis)});
}

Value* Expansion::CountUpTo(Value* limit) {
  return Add("Range", {Scalar(limit->dtype, 0), limit, Scalar(limit->dtype, 1)});
}

Value* Expansion::Cast(Value* tensor, DType dtype) {
  if (tensor->dtype == dtype) return tensor;
  return Add("Cast", {tensor}, {{"to", static_cast<int64_t>(dtype)}});
}

Value* Expansion::Transpose(Value* tensor, const std::vector<int64_t>& permutation) {
  return Add("Transpose", {tensor}, {{"perm", permutation}});
}

Value* Expansion::Plus(Value* tensor, Value* addend) {
  return addend != nullptr ? Add("Add", {tensor, addend}) : tensor;
}

bool Expansion::Wants(int output) const {
  return output < std::ssize(node_.outputs()) && !node_.output(output)->uses().empty();
}

void Expansion::SetOutput(int output, Value* value) {
  if (output >= std::ssize(node_.outputs())) return;
  const bool is_new = std::count(nodes_.begin(), nodes_.end(), value->producer()) > 0;
  const bool is_taken = std::any_of(results_.begin(), results_.end(),
                                    [value](const auto& entry) { return entry.second == value; });
  results_[output] = is_new && !is_taken ? value : Add("Identity", {value});
}

}  // namespace lamina
