#include "program/bytecode/disassemble.h"

#include "program/bytecode/control.h"

namespace lamina {
namespace {

class Disassembler {
 public:
  explicit Disassembler(const ProgramDef& program) : program_(program) {}

  std::string Run() const {
    std::string text;
    for (const Function& function : program_.functions) {
      if (!text.empty()) text += '\n';
      text += fmt::format("function {}({})\n", function.name, Typed(function.parameters));
      for (size_t position = 0; position < function.code.size(); ++position) {
        const Instruction& instruction = function.code[position];
        text += fmt::format("{:6}  {:11} {}\n", position, OpcodeName(instruction.opcode),
                            Operands(instruction));
      }
    }
    return text;
  }

 private:
  // Registers are written %7, constants $7, and an omitted input _.
  std::string Name(TensorId id) const {
    if (id == kNoTensor) return "_";
    return fmt::format("{}{}", program_.tensors[id].is_constant ? '$' : '%', id);
  }

  std::string Names(const std::vector<TensorId>& ids) const {
    std::vector<std::string> names;
    names.reserve(ids.size());
    for (const TensorId id : ids) names.push_back(Name(id));
    return Join(names, ", ");
  }

  std::string Typed(const std::vector<TensorId>& ids) const {
    std::vector<std::string> parts;
    for (const TensorId id : ids) {
      const TensorDef& tensor = program_.tensors[id];
      parts.push_back(fmt::format("{}: {}[{}]", Name(id), DTypeName(tensor.dtype),
                                  DescribeDims(program_, tensor.shape)));
    }
    return Join(parts, ", ");
  }

  std::string Operands(const Instruction& instruction) const {
    const std::vector<int32_t>& operands = instruction.operands;
    if (instruction.opcode == Opcode::kJump) return fmt::format("to {}", operands[0]);
    if (!NamesCall(instruction.opcode)) return Names(operands);
    const Call& call = program_.calls[operands[0]];
    const std::string& layer = call.provenance.name;
    switch (instruction.opcode) {
      case Opcode::kShape:
      case Opcode::kLoopEnd:
        return Typed(call.outputs);
      case Opcode::kInvoke:
        return fmt::format("{} = {}({})  ; {}, {}", Names(call.outputs), call.op,
                           Names(call.inputs), layer, call.variant->id);
      case Opcode::kView:
      case Opcode::kLoopBegin:
        return fmt::format("{} = {}({})  ; {}", Names(call.outputs), call.op, Names(call.inputs),
                           layer);
      case Opcode::kCall:
        return CallOperandsText(call, program_.functions[operands[1]]);
      case Opcode::kBranch:
        return fmt::format("to {} unless {}  ; {}", operands[1], Name(call.inputs[0]), layer);
      case Opcode::kLoopTest:
        return fmt::format("to {} when done", operands[1]);
      case Opcode::kLoopNext:
        return fmt::format("to {}", operands[1]);
      default:
        return Names(call.outputs);
    }
  }

  std::string CallOperandsText(const Call& call, const Function& callee) const {
    switch (ControlKindOf(call.op)) {
      case ControlKind::kIf:
        return fmt::format("{} = {}()", Names(call.outputs), callee.name);
      case ControlKind::kFunction:
        return fmt::format("{} = {}({})", Names(call.outputs), callee.name, Names(call.inputs));
      default:
        return callee.name;
    }
  }

  const ProgramDef& program_;
};

}  // namespace

std::string Disassemble(const ProgramDef& program) { return Disassembler(program).Run(); }

}  // namespace lamina
