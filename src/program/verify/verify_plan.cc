#include "program/verify/verify_plan.h"

#include <algorithm>

#include "program/plan/plan_lifetimes.h"
#include "program/plan/plan_nesting.h"
#include "program/plan/strips.h"
#include "program/state.h"
#include "program/verify/verify_plan_layout.h"

namespace lamina {
namespace {

bool SamePlace(const Placement& a, const Placement& b) {
  return a.region == b.region && a.index == b.index && a.offset_bytes == b.offset_bytes &&
         a.pitch == b.pitch && a.window_rows == b.window_rows;
}

// Replays the calls in order, and follows which tensors each storage holds.
class PlanReplay {
 public:
  PlanReplay(const ProgramDef& program, const StaticPlan& plan)
      : program_(program),
        plan_(plan),
        lifetimes_(TensorLifetimes(program)),
        defined_(program.tensors.size()),
        is_state_(PlannedStateInputs(program)),
        residents_(plan.buffers.size() + program.outputs.size() + program.inputs.size()) {}

  void Run() {
    for (const Port& input : program_.inputs) {
      defined_[input.tensor] = true;
      if (auto* residents = ResidentsAt(plan_.placements[input.tensor]))
        residents->push_back(input.tensor);
    }
    auto chain = plan_.chains.begin();
    int32_t step = 0;
    for (CallId call = 0; call < std::ssize(program_.calls);) {
      if (step == std::ssize(plan_.steps) || plan_.steps[step].call != call) {
        InLayer(call, [&] { CheckAlias(program_.calls[call]); });
        ++call;
        continue;
      }
      const bool chained = chain != plan_.chains.end() && chain->first_step == step;
      const Turn turn{step, call, chained ? chain->step_count : 1, chained};
      if (chained) InLayer(call, [&] { CheckChain(*chain++, turn); });
      for (int32_t stage = 0; stage < turn.count; ++stage, ++step, ++call) {
        InLayer(call, [&] { CheckStep(plan_.steps[step], turn); });
      }
    }
    for (const Port& output : program_.outputs) RequireDefined(output.tensor);
  }

 private:
  // Steps that run together: a chain, or one step alone.
  struct Turn {
    int32_t first_step = 0;
    CallId first_call = 0;
    int32_t count = 1;
    bool chained = false;
  };

  void InLayer(CallId call, FunctionRef<void()> check) const {
    try {
      check();
    } catch (const Error& error) {
      RethrowWithContext(error, fmt::format("layer '{}'", program_.calls[call].provenance.name));
    }
  }

  const std::string& Name(TensorId id) const { return program_.tensors[id].name; }

  void RequireDefined(TensorId id) const {
    const TensorDef& tensor = program_.tensors[id];
    if (tensor.is_constant) return;
    if (!defined_[id]) ThrowInvalid("'{}' is read before it is written", Name(id));
    if (plan_.placements[id].region == Region::kNone && TensorBytes(tensor) > 0 &&
        tensor.device == DeviceKind::kCpu) {
      ThrowInvalid("'{}' has no place", Name(id));
    }
  }

  // Null for inputs other than state, which nothing writes, and for textures, which have their own
  // checks.
  std::vector<TensorId>* ResidentsAt(const Placement& placement) {
    const size_t index = placement.index;
    switch (placement.region) {
      case Region::kArena:
        return &residents_[index];
      case Region::kOutput:
        return &residents_[plan_.buffers.size() + index];
      case Region::kInput:
        return is_state_[index]
                   ? &residents_[plan_.buffers.size() + program_.outputs.size() + index]
                   : nullptr;
      default:
        return nullptr;
    }
  }

  void Define(TensorId id) {
    if (defined_[id] || program_.tensors[id].is_constant) {
      ThrowInvalid("'{}' is written although it already has a value", Name(id));
    }
    defined_[id] = true;
    RequireDefined(id);
    if (std::vector<TensorId>* residents = ResidentsAt(plan_.placements[id])) {
      residents->push_back(id);
    }
  }

  void CheckAlias(const Call& call) {
    const std::optional<Nesting> nesting = FindNesting(program_, call);
    if (!nesting) ThrowInvalid("it never runs, and it is not an alias");
    for (const TensorId id : call.inputs) {
      if (id != kNoTensor) RequireDefined(id);
    }
    const Placement& whole = plan_.placements[nesting->whole];
    for (const Nesting::Part& part : nesting->parts) {
      const std::optional<Placement> expected = PlacePart(program_, *nesting, part, whole);
      if (whole.region == Region::kNone || whole.region == Region::kTexture ||
          whole.window_rows != 0 || !expected ||
          !SamePlace(*expected, plan_.placements[part.tensor])) {
        ThrowInvalid("it never runs, but '{}' does not lie inside '{}'", Name(part.tensor),
                     Name(nesting->whole));
      }
    }
    for (const TensorId id : call.outputs) Define(id);
  }

  void CheckChain(const Chain& chain, const Turn& turn) {
    for (int32_t stage = 0; stage < turn.count; ++stage) {
      const CallId id = plan_.steps[turn.first_step + stage].call;
      const Call& call = program_.calls[id];
      if (id != turn.first_call + stage || !call.variant->computes_rows ||
          !HasRowRule(program_, call)) {
        ThrowInvalid("'{}' cannot run strip by strip in its chain", call.provenance.name);
      }
    }
    const std::optional<StripSchedule> schedule = ScheduleStrips(program_, plan_, chain);
    if (!schedule) ThrowInvalid("its chain cannot run in strips of {} rows", chain.strip_rows);
    strip_count_ += std::ssize(schedule->strips);
    if (strip_count_ > kMaxProgramStrips)
      ThrowOverLimit("there are more than {} strips", kMaxProgramStrips);
    for (int32_t stage = 0; stage < turn.count; ++stage) {
      const TensorId id = program_.calls[turn.first_call + stage].outputs[0];
      const int64_t window_rows = plan_.placements[id].window_rows;
      if (window_rows == 0) continue;
      if (window_rows < schedule->window_rows[stage]) {
        ThrowInvalid("'{}' keeps {} rows, and needs {}", Name(id), window_rows,
                     schedule->window_rows[stage]);
      }
      if (lifetimes_[id].last_use >= turn.first_call + turn.count) {
        ThrowInvalid("'{}' is used after its chain, but never exists whole", Name(id));
      }
    }
  }

  void RequireAlive(int32_t index, const Turn& turn) const {
    const Buffer& buffer = plan_.buffers[index];
    if (buffer.lower > turn.first_step || buffer.upper < turn.first_step + turn.count) {
      ThrowInvalid("it uses buffer '{}' outside that buffer's lifetime", buffer.name);
    }
  }

  void CheckOperand(TensorId id, bool may_have_pitch, const Turn& turn) const {
    const Placement& placement = plan_.placements[id];
    if (placement.pitch != 0 && !may_have_pitch) {
      ThrowInvalid("'{}' has a pitch, which its kernel does not take", Name(id));
    }
    if (placement.window_rows != 0 && !turn.chained) {
      ThrowInvalid("'{}' keeps only some rows, outside a chain", Name(id));
    }
    if (placement.region == Region::kArena) RequireAlive(placement.index, turn);
  }

  bool WorksInPlace(CallId id, TensorId input, TensorId output) const {
    const Call& call = program_.calls[id];
    const TensorDef& from = program_.tensors[input];
    const TensorDef& to = program_.tensors[output];
    if (output != call.outputs[0] || lifetimes_[input].last_use != id || from.shape != to.shape ||
        ElementSize(from.dtype) != ElementSize(to.dtype) ||
        !SamePlace(plan_.placements[input], plan_.placements[output])) {
      return false;
    }
    for (int index = 0; index < std::ssize(call.inputs); ++index) {
      if (call.inputs[index] == input && !call.variant->in_place_inputs.Has(index)) return false;
    }
    return lifetimes_[input].producer != id;
  }

  void CheckWrite(CallId call, TensorId output, const Turn& turn) {
    const Placement& placement = plan_.placements[output];
    if (placement.region == Region::kInput && !is_state_[placement.index])
      ThrowInvalid("it writes to an input of the model");
    std::vector<TensorId>* residents = ResidentsAt(placement);
    if (residents == nullptr) return;
    std::erase_if(*residents,
                  [&](TensorId id) { return lifetimes_[id].last_use < turn.first_call; });
    for (const TensorId other : *residents) {
      if (!MayShareBytes(program_, plan_, output, other)) continue;
      if (turn.chained || !WorksInPlace(call, other, output)) {
        ThrowInvalid("'{}' overwrites '{}', which is still needed", Name(output), Name(other));
      }
    }
  }

  void CheckStep(const Step& step, const Turn& turn) {
    const Call& call = program_.calls[step.call];
    for (int index = 0; index < std::ssize(call.inputs); ++index) {
      if (call.inputs[index] == kNoTensor) continue;
      RequireDefined(call.inputs[index]);
      CheckOperand(call.inputs[index], call.variant->pitched_inputs.Has(index), turn);
    }
    for (const TensorId id : call.outputs) {
      CheckOperand(id, call.variant->pitched_output && id == call.outputs[0], turn);
      CheckWrite(step.call, id, turn);
      Define(id);
    }
    if (step.workspace_buffer >= 0) RequireAlive(step.workspace_buffer, turn);
  }

  const ProgramDef& program_;
  const StaticPlan& plan_;
  std::vector<Lifetime> lifetimes_;
  std::vector<bool> defined_;
  std::vector<bool> is_state_;  // By model input.
  int64_t strip_count_ = 0;
  std::vector<std::vector<TensorId>> residents_;  // By buffer, model output and model input.
};

void VerifyAllButWorkspaceSizes(const ProgramDef& program, const StaticPlan& plan) {
  try {
    VerifyPlanLayout(program, plan);
    PlanReplay(program, plan).Run();
  } catch (const Error& error) {
    RethrowWithContext(error, "the memory plan is not valid");
  }
}

}  // namespace

bool HasEnoughWorkspace(const ProgramDef& program, const StaticPlan& plan, const Step& step) {
  const int64_t needed =
      CallWorkspaceBytes(program, program.calls[step.call], plan.threads_of(step));
  const int32_t buffer = step.workspace_buffer;
  return needed >= 0 && needed <= (buffer >= 0 ? plan.buffers[buffer].size_bytes : 0);
}

void VerifyPlan(const ProgramDef& program, const StaticPlan& plan) {
  VerifyAllButWorkspaceSizes(program, plan);
  for (const Step& step : plan.steps) {
    if (!HasEnoughWorkspace(program, plan, step)) {
      ThrowInvalid("the memory plan is not valid: a kernel has too little workspace");
    }
  }
}

void VerifyPlan(const ProgramDef& program) {
  if (program.plan) VerifyAllButWorkspaceSizes(program, *program.plan);
}

}  // namespace lamina
