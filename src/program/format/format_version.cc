// What each format added that an older reader would ignore, and so get wrong. Operators, variants
// and opcodes are not among them: a reader refuses those by name.

#include <algorithm>

#include "program/format/program_file.h"
#include "program/plan/strips.h"
#include "program/plan/textures.h"

namespace lamina {
namespace {

bool HasKernelParameters(const ProgramDef& program) {
  return std::any_of(program.calls.begin(), program.calls.end(),
                     [](const Call& call) { return !call.parameters.empty(); });
}

bool HasStripsBeyondImages(const ProgramDef& program) {
  if (!program.plan) return false;
  for (const Chain& chain : program.plan->chains) {
    for (const Step& step :
         std::span(program.plan->steps).subspan(chain.first_step, chain.step_count)) {
      const Call& call = program.calls[step.call];
      if (!IsFirstFormatStage(program, call, *call.variant)) return true;
    }
  }
  return false;
}

bool NeedsDenormals(const ProgramDef& program) {
  return std::any_of(program.calls.begin(), program.calls.end(), [](const Call& call) {
    return call.numerics.denormals == Denormals::kNeeded;
  });
}

bool HasPortRolesOrDefaults(const ProgramDef& program) {
  const auto is_special = [](const Port& port) {
    return port.role != PortRole::kValues || port.default_tensor != kNoTensor;
  };
  return std::any_of(program.inputs.begin(), program.inputs.end(), is_special) ||
         std::any_of(program.outputs.begin(), program.outputs.end(), is_special);
}

// A reader that ignores a plan for the VM still computes the same, but would not keep its budget.
bool HasRangesOrVmBudget(const ProgramDef& program) {
  return HasInputRanges(program) || (program.vm_plan && program.vm_plan->has_budget());
}

bool HasStates(const ProgramDef& program) { return !program.states.empty(); }

struct FormatAddition {
  int version;
  bool (*is_used_by)(const ProgramDef& program);
};

constexpr FormatAddition kFormatAdditions[] = {
    {kFirstFormatWithPortRoles, HasPortRolesOrDefaults},
    {kFirstFormatWithRanges, HasRangesOrVmBudget},
    {kFirstFormatWithParameters, HasKernelParameters},
    {kFirstFormatWithAnyStrips, HasStripsBeyondImages},
    {kFirstFormatWithFoldedTextures, FoldsTextures},
    {kFirstFormatWithDenormals, NeedsDenormals},
    {kFirstFormatWithState, HasStates},
};

}  // namespace

int FormatVersionFor(const ProgramDef& program) {
  int version = 1;
  for (const FormatAddition& addition : kFormatAdditions) {
    if (addition.is_used_by(program)) version = std::max(version, addition.version);
  }
  return version;
}

}  // namespace lamina
