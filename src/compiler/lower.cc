#include "compiler/lower.h"

#include <algorithm>
#include <deque>
#include <unordered_map>
#include <unordered_set>

#include "compiler/lower_index_limits.h"
#include "program/bytecode/control.h"

namespace lamina {
namespace {

// For each position in a graph, the values that are not needed after it. Position 0 is the entry,
// and node n is at n + 1. Values of the graphs around it are theirs to free.
std::vector<std::vector<const Value*>> DeathsByPosition(const Graph& graph) {
  std::vector<const Value*> owned(graph.inputs.begin(), graph.inputs.end());
  std::unordered_map<const Value*, size_t> last_use;
  size_t position = 0;
  for (const Node& node : graph.nodes()) {
    ++position;
    for (const Value* input : node.inputs()) last_use[input] = position;
    for (const Value* capture : CapturedValues(node)) last_use[capture] = position;
    for (const Value* output : node.outputs()) {
      last_use[output] = position;
      owned.push_back(output);
    }
  }
  const std::unordered_set<const Value*> returned(graph.outputs().begin(), graph.outputs().end());
  std::vector<std::vector<const Value*>> deaths(position + 1);
  for (const Value* value : owned) {
    if (!returned.contains(value)) deaths[last_use[value]].push_back(value);
  }
  return deaths;
}

class Lowering {
 public:
  explicit Lowering(const Model& model) : model_(model) {}

  ProgramDef Run() {
    program_.model_name = model_.name;
    program_.symbols = model_.symbols;
    program_.layers = model_.layers;
    program_.removed_layers = model_.removed_layers;
    program_.declined = model_.declined;
    program_.exact = model_.exact;
    LowerGraph(model_.main, "__main__");
    const std::vector<int64_t> limits = InputIndexLimits(model_.main);
    for (size_t index = 0; index < limits.size(); ++index) {
      const Value* input = model_.main.inputs[index];
      program_.inputs.push_back({input->name, IdOf(input), limits[index],
                                 model_.RoleOf(input->name), IdOfDefault(*input)});
      program_.inputs.back().alias = model_.InputAlias(input->name);
    }
    for (size_t index = 0; index < model_.main.outputs().size(); ++index) {
      const std::string& name = model_.output_names[index];
      program_.outputs.push_back(
          {name, IdOf(model_.main.outputs()[index]), 0, model_.RoleOf(name)});
      program_.outputs.back().alias = model_.OutputAlias(name);
    }
    return std::move(program_);
  }

 private:
  using Code = std::vector<Instruction>;

  TensorId IdOf(const Value* value) {
    if (value == nullptr) return kNoTensor;
    const auto [place, is_new] = ids_.try_emplace(value, program_.tensors.size());
    if (!is_new) return place->second;
    TensorDef& tensor = program_.tensors.emplace_back();
    tensor.name = value->name;
    tensor.in_source = value->in_source;
    tensor.dtype = value->dtype;
    tensor.shape = value->shape;
    tensor.layout = value->layout;
    tensor.device = value->device;
    tensor.quantization = value->quantization;
    if (value->is_constant()) {
      const auto constant = std::make_shared<const Tensor>(value->constant);
      tensor.is_constant = true;
      tensor.dtype = constant->dtype();
      tensor.shape = constant->shape();
      tensor.data = {{static_cast<const std::byte*>(constant->data()),
                      static_cast<size_t>(constant->size_bytes())},
                     constant};
    }
    return place->second;
  }

  // An input that was compiled for another shape than its default's has to be set.
  TensorId IdOfDefault(const Value& input) {
    const Tensor& value = input.default_value;
    if (!value.defined() || !MayBeEqual(value.shape(), input.shape)) return kNoTensor;
    Value& constant = defaults_.emplace_back();
    constant.name = input.name + ":default";
    constant.SetConstant(value);
    return IdOf(&constant);
  }

  std::vector<TensorId> IdsOf(std::span<const Value* const> values) {
    std::vector<TensorId> ids;
    ids.reserve(values.size());
    for (const Value* value : values) ids.push_back(IdOf(value));
    return ids;
  }

  // Reports are keyed by function name, so two may not share one.
  std::string UniqueFunctionName(const std::string& wanted) {
    std::string name = wanted;
    while (!function_names_.insert(name).second) {
      name = fmt::format("{}#{}", wanted, ++name_repeats_[wanted] + 1);
    }
    return name;
  }

  FunctionId LowerGraph(const Graph& graph, const std::string& name) {
    const auto id = static_cast<FunctionId>(program_.functions.size());
    program_.functions.push_back({UniqueFunctionName(name), IdsOf(graph.inputs)});
    const std::vector<std::vector<const Value*>> deaths = DeathsByPosition(graph);
    auto dying = deaths.begin();
    Code code;
    EmitFree(*dying++, code);
    for (const Node& node : graph.nodes()) {
      LowerNode(node, id, code);
      EmitFree(*dying++, code);
    }
    code.push_back({Opcode::kReturn, IdsOf(graph.outputs())});
    program_.functions[id].code = std::move(code);
    return id;
  }

  void EmitFree(const std::vector<const Value*>& values, Code& code) {
    if (!values.empty()) code.push_back({Opcode::kFree, IdsOf(values)});
  }

  CallId AddCall(const Node& node, FunctionId function) {
    Call call{node.op, node.def, node.opset, node.attrs};
    call.inputs = IdsOf(node.inputs());
    call.outputs = IdsOf(node.outputs());
    call.function = function;
    call.provenance = node.provenance;
    call.numerics = node.numerics;
    if (node.op == kLoopOp && call.inputs.size() < 2) call.inputs.resize(2, kNoTensor);
    program_.calls.push_back(std::move(call));
    return static_cast<CallId>(program_.calls.size() - 1);
  }

  void LowerNode(const Node& node, FunctionId function, Code& code) {
    const CallId call = AddCall(node, function);
    const auto start = static_cast<int32_t>(code.size());
    const auto emit_call = [&](size_t subgraph) {
      const Graph& graph = *node.subgraphs.at(subgraph);
      const FunctionId callee =
          LowerGraph(graph, graph.name.empty() ? node.provenance.name : graph.name);
      code.push_back({Opcode::kCall, {call, callee}});
    };
    switch (ControlKindOf(node.op)) {
      case ControlKind::kNone:
        code.push_back({Opcode::kShape, {call}});
        if (program_.calls[call].is_view()) {
          code.push_back({Opcode::kView, {call}});
        } else {
          code.push_back({Opcode::kAllocate, {call}});
          code.push_back({Opcode::kInvoke, {call}});
        }
        break;
      case ControlKind::kIf:
        code.push_back({Opcode::kBranch, {call, start + 3}});
        emit_call(0);
        code.push_back({Opcode::kJump, {start + 4}});
        emit_call(1);
        break;
      case ControlKind::kFunction:
        emit_call(0);
        break;
      case ControlKind::kLoop:
      case ControlKind::kScan:
        code.push_back({Opcode::kLoopBegin, {call}});
        code.push_back({Opcode::kLoopTest, {call, start + 4}});
        emit_call(0);
        code.push_back({Opcode::kLoopNext, {call, start + 1}});
        code.push_back({Opcode::kLoopEnd, {call}});
        break;
    }
  }

  const Model& model_;
  ProgramDef program_;
  std::deque<Value> defaults_;
  std::unordered_map<const Value*, TensorId> ids_;
  std::unordered_set<std::string> function_names_;
  std::unordered_map<std::string, int> name_repeats_;
};

}  // namespace

ProgramDef Lower(const Model& model) { return Lowering(model).Run(); }

}  // namespace lamina
