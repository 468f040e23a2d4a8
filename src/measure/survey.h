#pragma once

#include <vector>

#include "measure/samples.h"
#include "runtime/probe.h"

namespace lamina {

// Notes each call's shapes, sizes and arithmetic during runs that are not timed, so that the timing
// probe has only the clock to read.
class SurveyProbe final : public Probe {
 public:
  SurveyProbe(const ProgramDef& program, bool instructions);

  void OnCall(const CallEvent& event, FunctionRef<void()> run) override;
  void OnEnterFunction(FunctionId /*function*/) override { events_ += 2; }
  bool wants_instructions() const override { return instructions_; }
  void OnInstruction(Opcode /*opcode*/) override { ++events_; }

  // That a timing probe would have recorded, in all runs so far.
  int64_t event_count() const { return events_; }
  bool saw(CallId call) const { return seen_[call].strips > 0; }
  double largest_working_set() const;

  // Fills in all but the times and counts of `samples`, whose `call` and `calls` are set.
  void Describe(CallSamples& samples) const;

 private:
  void Note(const Call& call, const Operation& op, CallSamples& seen) const;

  const ProgramDef& program_;
  bool instructions_;
  int64_t events_ = 0;
  std::vector<CallSamples> seen_;  // By CallId, summed over events as if each were a whole call.
};

}  // namespace lamina
