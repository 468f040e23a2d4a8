#include "api/plans.h"

#include "base/error.h"
#include "program/plan/plan_arena.h"
#include "session/program_impl.h"

namespace lamina {

const ProgramDef& StaticDef(const Program& program, std::string_view purpose) {
  if (program.is_static()) return program.impl().def();
  std::vector<PortInfo> open = program.inputs();
  std::erase_if(open, [](const PortInfo& input) { return input.shape.is_static(); });
  if (!open.empty()) ThrowShapesNeeded(open, fmt::format(": {} needs them compiled in", purpose));
  ThrowUnsupported(
      "{} needs a static model, but this one runs on the VM; 'lamina inspect' says why", purpose);
}

ProgramDef WithPlanFor(const ProgramDef& program, int threads) {
  ProgramDef copy = program;
  if (program.plan && program.plan->threads != threads)
    copy.plan = PlanForThreads(program, threads);
  return copy;
}

}  // namespace lamina
