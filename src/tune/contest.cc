#include "tune/contest.h"

#include <algorithm>
#include <map>
#include <set>

namespace lamina {
namespace {

// Made-up operands must give the work that real ones would. Wide integers are indices or lengths.
bool CanBeTimedAlone(const Operation& op) {
  if (!KnowsAllShapes(op) || op.def->bound != nullptr) return false;
  for (int index = 0; index < op.input_count(); ++index) {
    if (!op.has_input(index) || op.constant_inputs.Has(index)) continue;
    const DType dtype = op.input(index).dtype;
    if (op.def->shape_inputs.Has(index) || !(IsFloat(dtype) || ElementSize(dtype) == 1))
      return false;
  }
  return true;
}

std::vector<Candidate> TunedCandidates(const ProgramDef& program, const Call& call,
                                       const CompileOptions& options) {
  std::vector<Candidate> candidates = CostModel(options).Candidates(program, call);
  std::erase_if(candidates, [&](const Candidate& candidate) {
    return candidate.choice.variant == &ReferenceVariant() ||
           candidate.choice.variant->device != DeviceKind::kCpu ||
           candidate.stored_bytes > options.total_memory_bytes.value_or(INT64_MAX);
  });
  return candidates;
}

// The variant by its own rule, and then with each value of one parameter at a time.
std::vector<KernelChoice> SettingsOf(const Candidate& candidate, const CompileOptions& options) {
  std::vector<KernelChoice> settings = {candidate.choice};
  if (options.newest_format < kFirstFormatWithParameters) return settings;
  for (const TunableParameter& parameter : candidate.choice.variant->parameters) {
    for (const int64_t value : parameter.values) {
      settings.emplace_back(candidate.choice).parameters[std::string(parameter.name)] = value;
    }
  }
  return settings;
}

Contest ContestOf(const ProgramDef& program, const Call& call, const CompileOptions& options) {
  Contest contest{&call};
  // Variants alternate, so that none finds its weights warm from its own last setting.
  std::multimap<size_t, KernelChoice> by_turn;
  for (const Candidate& candidate : TunedCandidates(program, call, options)) {
    const std::vector<KernelChoice> settings = SettingsOf(candidate, options);
    for (size_t turn = 0; turn < settings.size(); ++turn) by_turn.emplace(turn, settings[turn]);
    contest.estimated_ns += candidate.ns * static_cast<double>(settings.size());
    contest.bytes = CheckedAdd(contest.bytes, candidate.stored_bytes);
  }
  for (const auto& [turn, choice] : by_turn) contest.entrants.push_back(choice);
  return contest;
}

class HeatBuilder {
 public:
  HeatBuilder(const ProgramDef& lowered, const CompileOptions& options) : lowered_(lowered) {
    heat_.model_name = "tuning";
    heat_.registry = lowered.registry;
    heat_.processor = options.processor;
    heat_.executor = ExecutorKind::kVm;  // A plan would run some calls in strips, or in place.
    heat_.functions.push_back({"__main__"});
  }

  void Add(Call call, const KernelChoice& choice) {
    call.variant = choice.variant;
    call.parameters = choice.parameters;
    call.function = 0;
    call.provenance = {.name = call.provenance.name};
    for (TensorId& id : call.inputs) {
      if (id != kNoTensor) id = Operand(id);
    }
    for (TensorId& id : call.outputs) id = Copy(id);
    std::vector<Instruction>& code = heat_.functions[0].code;
    for (const Opcode opcode : {Opcode::kShape, Opcode::kAllocate, Opcode::kInvoke}) {
      code.push_back({opcode, {static_cast<CallId>(heat_.calls.size())}});
    }
    code.push_back({Opcode::kFree, call.outputs});
    heat_.calls.push_back(std::move(call));
  }

  ProgramDef Finish() && {
    Function& main = heat_.functions[0];
    if (!main.parameters.empty()) main.code.push_back({Opcode::kFree, main.parameters});
    main.code.push_back({Opcode::kReturn});
    return std::move(heat_);
  }

 private:
  TensorId Copy(TensorId id) {
    heat_.tensors.push_back(lowered_.tensors[id]);
    return static_cast<TensorId>(heat_.tensors.size() - 1);
  }

  TensorId Operand(TensorId id) {
    if (operands_.contains(id)) return operands_[id];
    const TensorId copy = operands_[id] = Copy(id);
    if (!lowered_.tensors[id].is_constant) {
      heat_.inputs.push_back({fmt::format("operand{}", copy), copy});
      heat_.functions[0].parameters.push_back(copy);
    }
    return copy;
  }

  const ProgramDef& lowered_;
  ProgramDef heat_;
  std::map<TensorId, TensorId> operands_;
};

}  // namespace

std::string ChoiceText(const KernelChoice& choice) {
  std::string text(choice.variant->id);
  for (const auto& [name, value] : choice.parameters) text += fmt::format(" {}={}", name, value);
  return text;
}

Contests FindContests(const ProgramDef& lowered, const CompileOptions& options) {
  Contests contests;
  std::set<std::string> keys;
  for (const Call& call : lowered.calls) {
    if (call.def == nullptr || call.is_view() || options.registry->FindOp(call.op) == nullptr)
      continue;
    Contest contest = ContestOf(lowered, call, options);
    if (contest.entrants.size() < 2) continue;
    CallOperands operands(lowered, call);
    const Operation op = operands.operation();
    if (!CanBeTimedAlone(op)) {
      ++contests.untimed_calls;
      continue;
    }
    contest.key = SignatureOf(op);
    for (const KernelChoice& entrant : contest.entrants) contest.key += "\n" + ChoiceText(entrant);
    for (int index = 0; index < op.input_count(); ++index) {
      if (!op.has_input(index) || op.constant_inputs.Has(index)) continue;
      contest.bytes = CheckedAdd(contest.bytes, op.input(index).size_bytes());
    }
    if (keys.insert(contest.key).second) contests.list.push_back(std::move(contest));
  }
  return contests;
}

HeatProgram MakeHeatProgram(const ProgramDef& lowered, std::span<Contest* const> contests,
                            const CompileOptions& options) {
  size_t turns = 0;
  for (const Contest* contest : contests) turns = std::max(turns, contest->entrants.size());
  HeatProgram heat;
  HeatBuilder builder(lowered, options);
  for (size_t turn = 0; turn < turns; ++turn) {
    for (size_t index = 0; index < contests.size(); ++index) {
      if (turn >= contests[index]->entrants.size()) continue;
      builder.Add(*contests[index]->call, contests[index]->entrants[turn]);
      heat.entrants.emplace_back(index, turn);
    }
  }
  heat.program = std::move(builder).Finish();
  return heat;
}

}  // namespace lamina
