#include "compiler/passes/numerics/float_flow.h"

#include <algorithm>
#include <array>

#include "compiler/rewrite.h"
#include "ops/elementwise_program.h"
#include "ops/forms/blocks.h"
#include "ops/fused.h"

namespace lamina {
namespace {

// By StepKind, and by ActivationKind.
constexpr std::array<std::string_view, 15> kStepOps = {"Add",  "Sub",        "Mul", "Div", "Min",
                                                       "Max",  "PRelu",      "",    "Neg", "Abs",
                                                       "Sqrt", "Reciprocal", "Exp", "Log", "Erf"};
constexpr std::array<std::string_view, 10> kActivationOps = {
    "Identity",    "Clip",      "LeakyRelu", "Sigmoid", "Swish",
    "HardSigmoid", "HardSwish", "Gelu",      "Gelu",    "Tanh"};
static_assert(kStepOps.size() == static_cast<size_t>(StepKind::kErf) + 1 &&
              kActivationOps.size() == static_cast<size_t>(ActivationKind::kTanh) + 1);

std::string_view OnnxNameOf(const Node& node) {
  constexpr std::string_view kPrefix = "lamina.";
  const std::string_view name = node.def->name;
  if (name == fused::kLayerNorm) return "LayerNormalization";
  return name.starts_with(kPrefix) ? name.substr(kPrefix.size()) : name;
}

}  // namespace

bool FloatFlow::Step::IsAmong(std::string_view names) const {
  for (size_t at = names.find(op); at != std::string_view::npos; at = names.find(op, at + 1)) {
    if (names[at - 1] == ' ' && names[at + op.size()] == ' ') return true;
  }
  return false;
}

bool FloatFlow::Step::is_weighted_sum() const {
  return IsAmong(" Conv ConvTranspose MatMul Gemm QuantizedConv QuantizedMatMul BlockMatMul ");
}

bool FloatFlow::Step::squares() const {
  if (op == "Mul") return input(0) == input(1);
  if (op == "Pow") return ScalarOf(node->input(1)) == 2;
  return IsAmong(" ReduceSumSquare ReduceL2 ");
}

bool FloatFlow::Step::only_moves() const {
  return IsAmong(
      " Identity Reshape Flatten Squeeze Unsqueeze Transpose Concat Split Slice Gather Expand Tile"
      " Where DepthToSpace SpaceToDepth MaxPool GlobalMaxPool ReduceMax ReduceMin ");
}

FloatFlow::FloatFlow(Model& model) { AddGraph(model.main); }

int FloatFlow::SlotOf(const Value& value) const {
  const auto found = slot_of_.find(&value);
  return found != slot_of_.end() ? found->second : kNoSlot;
}

const Constant& FloatFlow::ConstantIn(int slot) const {
  static const Constant kNone;
  return slot != kNoSlot ? slots_[slot].constant : kNone;
}

std::optional<double> FloatFlow::ScalarIn(int slot) const {
  const Constant& constant = ConstantIn(slot);
  if (!constant.defined() || constant.shape().element_count() != 1) return std::nullopt;
  return ViewOf(constant).DoubleAt(0);
}

int FloatFlow::AddSlot(Slot slot) {
  slots_.push_back(std::move(slot));
  return static_cast<int>(slots_.size()) - 1;
}

int FloatFlow::AddValue(const Value* value) {
  if (value == nullptr) return kNoSlot;
  if (const int known = SlotOf(*value); known != kNoSlot) return known;
  return slot_of_[value] =
             AddSlot({.constant = IsFloat(value->dtype) ? value->constant : Constant(),
                      .is_real = !IsInteger(value->dtype) && value->dtype != DType::kBool});
}

int FloatFlow::AddScalar(float number) {
  Slot slot;
  slot.constant = Tensor::Copy(DType::kFloat32, {}, &number);
  return AddSlot(std::move(slot));
}

void FloatFlow::AddStep(Step step) {
  for (const int output : step.outputs) {
    slots_[output].producers.push_back(static_cast<int>(steps_.size()));
  }
  steps_.push_back(std::move(step));
}

void FloatFlow::AddGraph(const Graph& graph) {
  for (const Node& node : graph.nodes()) {
    if (node.def == nullptr) {
      AddControlFlow(node);
    } else if (node.op == fused::kElementwise) {
      AddChain(node);
    } else {
      AddNode(node);
    }
  }
}

void FloatFlow::AddNode(const Node& node) {
  Step step{OnnxNameOf(node), &node};
  for (const Value* input : node.inputs()) step.inputs.push_back(AddValue(input));
  for (const Value* output : node.outputs()) step.outputs.push_back(AddValue(output));
  if (node.op == "Clip" && node.attrs.Has("min")) {
    step.inputs.push_back(AddScalar(node.attrs.Float("min")));
  }
  if (node.op == fused::kBlockMatMul && node.input(fused::kBlockGate) != nullptr) {
    const int gate = std::exchange(step.inputs[fused::kBlockGate], kNoSlot);
    const int ungated = AddSlot({});
    const int result = std::exchange(step.outputs[0], ungated);
    AddActivatedStep(std::move(step));
    return AddStep({"Mul", &node, {ungated, gate}, {result}});
  }
  AddActivatedStep(std::move(step));
}

void FloatFlow::AddActivatedStep(Step step) {
  const Node& node = *step.node;
  const Activation activation =
      step.is_weighted_sum() ? Activation::Read(node.attrs) : Activation();
  if (activation.kind == ActivationKind::kNone) return AddStep(std::move(step));
  const int sum = AddSlot({});
  const int result = std::exchange(step.outputs[0], sum);
  AddStep(std::move(step));
  AddActivation(node, activation, sum, result);
}

void FloatFlow::AddChain(const Node& node) {
  std::vector<int> slots;
  for (const Value* input : node.inputs()) slots.push_back(AddValue(input));
  const ElementwiseProgram program = ElementwiseProgram::Read(node.attrs, node.input_count());
  for (const ElementwiseStep& step : program.steps()) {
    const int result = &step == &program.steps().back() ? AddValue(node.output()) : AddSlot({});
    if (step.kind == StepKind::kActivate) {
      AddActivation(node, step.activation, slots[step.a], result);
    } else {
      std::vector<int> inputs = {slots[step.a]};
      if (step.is_binary()) inputs.push_back(slots[step.b]);
      AddStep({kStepOps[static_cast<size_t>(step.kind)], &node, inputs, {result}});
    }
    slots.push_back(result);
  }
}

void FloatFlow::AddActivation(const Node& node, const Activation& activation, int input,
                              int output) {
  Step step{kActivationOps[static_cast<size_t>(activation.kind)], &node, {input}, {output}};
  if (activation.kind == ActivationKind::kClip) {
    step.inputs.insert(step.inputs.end(),
                       {AddScalar(activation.alpha), AddScalar(activation.beta)});
  }
  AddStep(std::move(step));
}

void FloatFlow::AddControlFlow(const Node& node) {
  const auto link = [&](const Value* from, const Value* to) {
    if (from != nullptr) AddStep({"Identity", &node, {AddValue(from)}, {AddValue(to)}});
  };
  // A Loop's body takes the trip's number first, and returns its condition first.
  const int shift = node.op == kLoopOp ? 1 : 0;
  int carried_end = node.op == kLoopOp ? node.input_count() : 0;
  if (node.op == kScanOp) {
    carried_end = node.input_count() - static_cast<int>(node.attrs.Int("num_scan_inputs"));
  }
  for (const auto& body : node.subgraphs) {
    for (int index = 0; index < std::ssize(body->inputs); ++index) {
      link(node.input(index), body->inputs[index]);
    }
    AddGraph(*body);
    for (int index = 0; index < std::ssize(node.outputs()); ++index) {
      link(body->outputs()[index + shift], node.output(index));
    }
    for (int index = 2 * shift; index < carried_end; ++index) {
      link(body->outputs()[index - shift], body->inputs[index]);
      // With no trips, the first value is also the last.
      if (index - 2 * shift < std::ssize(node.outputs())) {
        link(node.input(index), node.output(index - 2 * shift));
      }
    }
  }
}

}  // namespace lamina
