#include <algorithm>
#include <cstring>
#include <numeric>
#include <unordered_map>

#include "compiler/passes/quantized/quantized_values.h"

namespace lamina {
namespace {

// Enough for any activation that is spelled out, and keeps compile time linear.
constexpr int kMaxTabulatedNodes = 24;

bool CanTabulate(const Node& node) {
  return (node.def != nullptr && node.def->pointwise) || node.op == "DequantizeLinear";
}

Tensor EveryCode(DType dtype) {
  Tensor codes = Tensor::Uninitialized(dtype, {256});
  std::iota(codes.values<uint8_t>().begin(), codes.values<uint8_t>().end(), uint8_t{0});
  return codes;
}

// Runs the reference kernels on all 256 codes at once, so a table is exactly what they would give.
class Tabulator {
 public:
  // An undefined tensor if the node's result is no such function.
  Tensor ResultOf(Node& node) {
    if (++visited_ > kMaxTabulatedNodes) return {};
    std::vector<Tensor> inputs;
    for (Value* input : node.inputs()) {
      const bool is_table = node.op == fused::kLookup && !inputs.empty();
      inputs.push_back(input == nullptr ? Tensor()
                                        : (is_table ? input->constant : ValuesOf(input)));
      if (input != nullptr && !inputs.back().defined()) return {};
    }
    // PRelu and the conversions do not broadcast their first input against the others.
    const bool one_way = node.op == "PRelu" || node.op == "Clip" || node.op.ends_with("Linear");
    const auto varies = [](const Tensor& input) { return input.shape().rank() > 0; };
    if (one_way && std::any_of(inputs.begin() + 1, inputs.end(), varies)) return {};
    nodes_.push_back(&node);
    return Evaluate(*node.def, node.opset, node.attrs, inputs)[0];
  }

  Value* source() const { return source_; }
  // Later ones first, without the last that was evaluated.
  std::vector<Node*> earlier_nodes() const { return {nodes_.rbegin() + 1, nodes_.rend()}; }

 private:
  Tensor ValuesOf(Value* value) {
    if (value->is_constant()) return ScalarOf(value) ? value->constant.Reshaped({}) : Tensor();
    if (const auto found = known_.find(value); found != known_.end()) return found->second;
    Node* producer = value->producer();
    Tensor values;
    if (IsByte(value->dtype)) {
      if (ProducerIf(value, fused::kLookup) != nullptr && value->uses().size() == 1) {
        values = ResultOf(*producer);
      } else if (source_ == nullptr) {
        source_ = value;
        values = EveryCode(value->dtype);
      }
    } else if (producer != nullptr && value->dtype == DType::kFloat32 && CanTabulate(*producer)) {
      values = ResultOf(*producer);
    }
    return known_[value] = values;
  }

  Value* source_ = nullptr;
  std::unordered_map<const Value*, Tensor> known_;
  std::vector<Node*> nodes_;
  int visited_ = 0;
};

}  // namespace

bool TabulateQuantized(Model& model, Node& quantize) {
  Tabulator tabulator;
  const Tensor table = tabulator.ResultOf(quantize);
  Value* source = tabulator.source();
  if (!table.defined() || source == nullptr) return false;
  const std::vector<Node*> nodes = tabulator.earlier_nodes();
  // A constant with one element can still add axes by broadcasting.
  const Shape& shape = quantize.output()->shape;
  if (nodes.size() > 1 && (!shape.has_rank() || shape.rank() != source->shape.rank())) return false;

  if (table.dtype() == source->dtype &&
      std::memcmp(table.data(), EveryCode(table.dtype()).data(), 256) == 0) {
    Bypass(model, quantize, source);
    for (Node* node : nodes) {
      if (node->output()->uses().empty()) model.Drop(node, "alias");
    }
    return true;
  }
  const auto computes = [](const Node* node) { return node->op != "DequantizeLinear"; };
  if (const auto main = std::find_if(nodes.begin(), nodes.end(), computes); main != nodes.end()) {
    quantize.provenance.name = (*main)->provenance.name;
  }
  const std::string name = quantize.provenance.name;
  quantize.SetOp(fused::kLookup);
  quantize.SetInputs({source, model.NewConstant(name + ":table", table)});
  TakeOverWork(model, quantize, nodes);
  quantize.provenance.name = name;
  return true;
}

}  // namespace lamina
