#include "program/verify/verify_code.h"

#include <algorithm>

#include "program/bytecode/control.h"

namespace lamina {
namespace {

class CodeVerifier {
 public:
  explicit CodeVerifier(const ProgramDef& program)
      : program_(program),
        registers_(program.tensors.size()),
        entered_(program.functions.size()),
        ran_(program.calls.size()) {}

  void Run() {
    VerifyFunction(0, 1);
    const auto has_false = [](const std::vector<bool>& flags) {
      return std::find(flags.begin(), flags.end(), false) != flags.end();
    };
    if (has_false(entered_)) ThrowInvalid("a function is never called");
    if (has_false(ran_)) ThrowInvalid("a call has no instructions");
  }

 private:
  struct RegisterState {
    FunctionId owner = -1;  // The function that has set it.
    bool alive = false;
  };

  // The walk through one function.
  struct Walk {
    FunctionId id = 0;
    const Function* function = nullptr;
    int depth = 0;
    int32_t position = 0;
    CallId last_call = -1;
    int64_t alive = 0;
  };

  template <typename... Args>
  [[noreturn]] static void Fail(const Walk& walk, fmt::format_string<const Args&...> format,
                                const Args&... args) {
    ThrowInvalid("function '{}', instruction {}: {}", walk.function->name, walk.position,
                 fmt::vformat(format, fmt::make_format_args(args...)));
  }

  void VerifyFunction(FunctionId id, int depth) {
    if (depth > kMaxCallDepth) ThrowOverLimit("functions nest more than {} deep", kMaxCallDepth);
    entered_[id] = true;
    Walk walk{id, &program_.functions[id], depth};
    for (const TensorId parameter : walk.function->parameters) Define(walk, parameter);
    while (Current(walk).opcode != Opcode::kReturn) {
      if (Current(walk).opcode == Opcode::kFree) {
        for (const TensorId tensor : Current(walk).operands) Free(walk, tensor);
        ++walk.position;
      } else {
        VerifyGroup(walk);
      }
    }
    VerifyReturn(walk);
  }

  void VerifyReturn(Walk& walk) {
    if (walk.position + 1 != std::ssize(walk.function->code)) Fail(walk, "code follows the return");
    const std::vector<TensorId>& results = walk.function->results();
    for (const TensorId result : results) ReadPlain(walk, result);
    for (const TensorId result : results) {
      if (registers_[result].owner == walk.id && registers_[result].alive) Free(walk, result);
    }
    if (walk.alive != 0) Fail(walk, "a tensor is neither freed nor returned");
  }

  void VerifyGroup(Walk& walk) {
    const Instruction& first = Current(walk);
    if (!NamesCall(first.opcode) || first.operands.empty()) Fail(walk, "it is out of place");
    const CallId id = first.operands[0];
    if (id <= walk.last_call || id >= std::ssize(program_.calls) ||
        program_.calls[id].function != walk.id) {
      Fail(walk, "call {} is not the next one of this function", id);
    }
    walk.last_call = id;
    ran_[id] = true;
    const Call& call = program_.calls[id];
    const ControlKind kind = ControlKindOf(call.op);
    for (const TensorId input : call.inputs) {
      if (input == kNoTensor) continue;
      Read(walk, input);
      if (kind != ControlKind::kNone) ReadPlain(walk, input);
    }
    switch (kind) {
      case ControlKind::kNone:
        VerifyKernelGroup(walk, id);
        break;
      case ControlKind::kIf:
        VerifyIf(walk, id);
        break;
      case ControlKind::kFunction:
        VerifyFunctionCall(walk, id, call.inputs);
        break;
      default:
        VerifyLoop(walk, id);
    }
    for (const TensorId output : call.outputs) Define(walk, output);
  }

  void VerifyKernelGroup(Walk& walk, CallId id) const {
    Expect(walk, Opcode::kShape, {id});
    if (program_.calls[id].is_view()) return Expect(walk, Opcode::kView, {id});
    Expect(walk, Opcode::kAllocate, {id});
    Expect(walk, Opcode::kInvoke, {id});
  }

  void VerifyIf(Walk& walk, CallId id) {
    const Call& call = program_.calls[id];
    if (call.inputs.size() != 1) ThrowInvalid("{}: it needs one input", CallLabel(call));
    ExpectType(call, "its condition", call.inputs[0], DType::kBool);
    const int32_t start = walk.position;
    Expect(walk, Opcode::kBranch, {id, start + 3});
    VerifyFunctionCall(walk, id, {});
    Expect(walk, Opcode::kJump, {start + 4});
    VerifyFunctionCall(walk, id, {});
  }

  void VerifyFunctionCall(Walk& walk, CallId id, std::span<const TensorId> arguments) {
    const Call& call = program_.calls[id];
    const Function& callee = ExpectCall(walk, id);
    ExpectSameTypes(call, "input", arguments, callee.parameters);
    ExpectSameTypes(call, "output", call.outputs, callee.results());
  }

  void VerifyLoop(Walk& walk, CallId id) {
    const int32_t start = walk.position;
    Expect(walk, Opcode::kLoopBegin, {id});
    Expect(walk, Opcode::kLoopTest, {id, start + 4});
    const Function& body = ExpectCall(walk, id);
    Expect(walk, Opcode::kLoopNext, {id, start + 1});
    Expect(walk, Opcode::kLoopEnd, {id});
    VerifyLoopTypes(program_.calls[id], body);
  }

  void VerifyLoopTypes(const Call& call, const Function& body) const {
    LoopSignature signature;
    try {
      signature = ReadLoopSignature(call);
    } catch (const Error& error) {
      RethrowWithContext(error, CallLabel(call));
    }
    std::span<const TensorId> inputs = call.inputs;
    std::span<const TensorId> parameters = body.parameters;
    std::span<const TensorId> results = body.results();
    if (!signature.is_scan) {
      if (parameters.size() < 2 || results.empty()) {
        ThrowInvalid("{}: its body lacks the trip number or the condition", CallLabel(call));
      }
      if (inputs[0] != kNoTensor) ExpectType(call, "its trip count", inputs[0], DType::kInt64);
      if (inputs[1] != kNoTensor) ExpectType(call, "its condition", inputs[1], DType::kBool);
      ExpectType(call, "its body's first input", parameters[0], DType::kInt64);
      ExpectType(call, "its body's second input", parameters[1], DType::kBool);
      ExpectType(call, "its body's first output", results[0], DType::kBool);
    }
    inputs = inputs.subspan(signature.first_carried_input());
    ExpectSameTypes(call, "input", inputs, parameters.subspan(signature.first_carried_input()));
    ExpectSameTypes(call, "output", call.outputs,
                    results.subspan(signature.first_carried_result()));
    ExpectSameTypes(call, "carried value", inputs.first(signature.carried),
                    std::span(call.outputs).first(signature.carried));
  }

  void ExpectType(const Call& call, std::string_view what, TensorId id, DType dtype) const {
    if (id == kNoTensor) ThrowInvalid("{}: {} is missing", CallLabel(call), what);
    if (program_.tensors[id].dtype != dtype) {
      ThrowInvalid("{}: {} is {}, and must be {}", CallLabel(call), what,
                   DTypeName(program_.tensors[id].dtype), DTypeName(dtype));
    }
  }

  void ExpectSameTypes(const Call& call, std::string_view what, std::span<const TensorId> outer,
                       std::span<const TensorId> inner) const {
    if (outer.size() != inner.size()) {
      ThrowInvalid("{}: it has {} {}s, and its subgraph has {}", CallLabel(call), outer.size(),
                   what, inner.size());
    }
    for (size_t index = 0; index < outer.size(); ++index) {
      ExpectType(call, fmt::format("{} {}", what, index), outer[index],
                 program_.tensors[inner[index]].dtype);
    }
  }

  static const Instruction& Current(const Walk& walk) {
    if (walk.position >= std::ssize(walk.function->code)) Fail(walk, "the return is missing");
    return walk.function->code[walk.position];
  }

  static void Expect(Walk& walk, Opcode opcode, std::initializer_list<int32_t> operands) {
    const Instruction& found = Current(walk);
    if (found.opcode != opcode) Fail(walk, "it must be {}", OpcodeName(opcode));
    if (!std::equal(operands.begin(), operands.end(), found.operands.begin(),
                    found.operands.end())) {
      Fail(walk, "{} has the wrong call or target", OpcodeName(opcode));
    }
    ++walk.position;
  }

  // The callee is checked here, where it is known which tensors around it are alive.
  const Function& ExpectCall(Walk& walk, CallId id) {
    const std::vector<int32_t>& operands = Current(walk).operands;
    const FunctionId callee = operands.size() == 2 ? operands[1] : -1;
    if (callee < 0 || callee >= std::ssize(program_.functions)) Fail(walk, "it calls no function");
    if (entered_[callee]) Fail(walk, "function {} is recursive, or has another caller", callee);
    Expect(walk, Opcode::kCall, {id, callee});
    VerifyFunction(callee, walk.depth + 1);
    return program_.functions[callee];
  }

  const TensorDef& TensorAt(const Walk& walk, TensorId id) const {
    if (id < 0 || id >= std::ssize(program_.tensors)) Fail(walk, "there is no tensor {}", id);
    const TensorDef& tensor = program_.tensors[id];
    if (tensor.dtype == DType::kUndefined) Fail(walk, "'{}' has no type", tensor.name);
    return tensor;
  }

  void Define(Walk& walk, TensorId id) {
    const TensorDef& tensor = TensorAt(walk, id);
    if (tensor.is_constant || registers_[id].owner >= 0) {
      Fail(walk, "'{}' is set twice", tensor.name);
    }
    registers_[id] = {walk.id, true};
    ++walk.alive;
  }

  void Read(const Walk& walk, TensorId id) const {
    const TensorDef& tensor = TensorAt(walk, id);
    if (!tensor.is_constant && !registers_[id].alive) {
      Fail(walk, "'{}' is read before it is set, or after it is freed", tensor.name);
    }
  }

  void ReadPlain(const Walk& walk, TensorId id) const {
    Read(walk, id);
    const TensorDef& tensor = program_.tensors[id];
    if (tensor.is_packed) Fail(walk, "'{}' is packed, so only a kernel can read it", tensor.name);
  }

  void Free(Walk& walk, TensorId id) {
    const TensorDef& tensor = TensorAt(walk, id);
    if (registers_[id].owner != walk.id || !registers_[id].alive) {
      Fail(walk, "'{}' is not this function's to free", tensor.name);
    }
    registers_[id].alive = false;
    --walk.alive;
  }

  const ProgramDef& program_;
  std::vector<RegisterState> registers_;
  std::vector<bool> entered_;
  std::vector<bool> ran_;
};

}  // namespace

void VerifyCode(const ProgramDef& program) { CodeVerifier(program).Run(); }

}  // namespace lamina
