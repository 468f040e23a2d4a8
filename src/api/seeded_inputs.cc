#include "api/seeded_inputs.h"

#include <algorithm>
#include <utility>

#include "base/option_spelling.h"
#include "program/bytecode/control.h"
#include "session/module_impl.h"

namespace lamina {
namespace {

// Finds the calls whose course depends on the values, not merely the shapes, of some inputs.
class InputInfluence {
 public:
  InputInfluence(const ProgramDef& program, const std::vector<int>& inputs,
                 const std::vector<Carry>& carries)
      : program_(program), influenced_(program.tensors.size()), decided_(program.calls.size()) {
    for (const int input : inputs) Mark(program.inputs[input].tensor, true);
    while (std::exchange(changed_, false)) {
      for (const Function& function : program.functions) Spread(function);
      for (const Carry& carry : carries) {
        Mark(program.inputs[carry.input].tensor, Has(program.outputs[carry.output].tensor));
      }
    }
  }

  bool Decides(CallId call) const { return decided_[call]; }

 private:
  bool Has(TensorId id) const { return id != kNoTensor && influenced_[id]; }
  bool HasAt(const std::vector<TensorId>& ids, size_t i) const {
    return i < ids.size() && Has(ids[i]);
  }
  bool HasAny(const std::vector<TensorId>& ids) const {
    return std::any_of(ids.begin(), ids.end(), [this](TensorId id) { return Has(id); });
  }

  void Mark(TensorId id, bool influenced) {
    if (!influenced || influenced_[id]) return;
    influenced_[id] = true;
    changed_ = true;
  }

  void Spread(const Function& function) {
    for (const Instruction& instruction : function.code) {
      if (instruction.opcode == Opcode::kShape) SpreadOverKernel(instruction.operands[0]);
      if (instruction.opcode == Opcode::kCall) {
        SpreadOverControl(instruction.operands[0], program_.functions[instruction.operands[1]]);
      }
    }
  }

  void SpreadOverKernel(CallId id) {
    const Call& call = program_.calls[id];
    if (call.op == "Shape" || call.op == "Size" || !HasAny(call.inputs)) return;
    for (const TensorId output : call.outputs) Mark(output, true);
    decided_[id] = call.def->bound != nullptr;
  }

  void SpreadOverControl(CallId id, const Function& body) {
    const Call& call = program_.calls[id];
    const ControlKind kind = ControlKindOf(call.op);
    const std::vector<TensorId>& results = body.results();
    // A Loop's parameters line up with its inputs, and come one place later than its results.
    const size_t shift = kind == ControlKind::kLoop ? 1 : 0;
    const bool loops = kind == ControlKind::kLoop || kind == ControlKind::kScan;
    const size_t fed_back = loops ? ReadLoopSignature(call).carried + shift : 0;
    for (size_t i = shift; i < body.parameters.size(); ++i) {
      Mark(body.parameters[i],
           HasAt(call.inputs, i) || (i - shift < fed_back && HasAt(results, i - shift)));
    }
    if (kind == ControlKind::kIf) decided_[id] = HasAt(call.inputs, 0);
    if (kind == ControlKind::kLoop) {
      decided_[id] = HasAt(call.inputs, 0) || HasAt(call.inputs, 1) || HasAt(results, 0);
    }
    for (size_t i = 0; i < call.outputs.size(); ++i) {
      Mark(call.outputs[i], decided_[id] || HasAt(results, i + shift));
    }
  }

  const ProgramDef& program_;
  std::vector<bool> influenced_;
  std::vector<bool> decided_;
  bool changed_ = false;
};

std::string FirstFew(std::vector<std::string> names) {
  constexpr size_t kMost = 4;
  if (names.size() <= kMost) return Join(names, ", ");
  const size_t rest = names.size() - kMost;
  names.resize(kMost);
  return fmt::format("{} and {} more", Join(names, ", "), rest);
}

}  // namespace

void DescribeSeededInputs(Module& module, std::vector<std::string>& notes,
                          std::vector<std::string>& warnings) {
  const ModelInputs& inputs = module.impl().inputs();
  const std::vector<int> seeded = inputs.seeded_inputs();
  if (seeded.empty()) return;
  const ProgramDef& program = module.impl().def();
  std::vector<std::string> names;
  names.reserve(seeded.size());
  for (const int input : seeded) names.push_back(fmt::format("'{}'", program.inputs[input].name));
  notes.push_back(fmt::format("Seeded random data was used for input {}; {} gives real data.",
                              FirstFew(names), SpellOption("input")));
  if (program.plan) return;

  const InputInfluence influence(program, seeded, inputs.feed().carries);
  std::vector<std::string> branches;
  std::vector<std::string> sizes;
  for (CallId id = 0; id < std::ssize(program.calls); ++id) {
    const Call& call = program.calls[id];
    if (influence.Decides(id))
      (call.def == nullptr ? branches : sizes).push_back(call.provenance.name);
  }
  const auto warn = [&](std::string_view what, const std::vector<std::string>& layers) {
    if (layers.empty()) return;
    warnings.push_back(
        fmt::format("Seeded data decided {} in {}, so real inputs may behave differently.", what,
                    FirstFew(layers)));
  };
  warn("the branch taken", branches);
  warn("the size of the result", sizes);
}

}  // namespace lamina
