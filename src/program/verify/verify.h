#pragma once

#include <memory>

#include "program/bounded/verify_vm_plan.h"
#include "program/program.h"

namespace lamina {

using VmPlanVerifier = decltype(&VerifyVmPlan);

// Only Verify can make one, so executors may trust every index, offset and shape in it.
class VerifiedProgram {
 public:
  const ProgramDef& def() const { return def_; }

 private:
  friend std::shared_ptr<const VerifiedProgram> Verify(ProgramDef program,
                                                       VmPlanVerifier verify_vm_plan);
  explicit VerifiedProgram(ProgramDef def) : def_(std::move(def)) {}

  ProgramDef def_;
};

// A runtime without the VM passes null, and then a program with a plan for the VM is refused.
std::shared_ptr<const VerifiedProgram> Verify(ProgramDef program,
                                              VmPlanVerifier verify_vm_plan = VerifyVmPlan);

}  // namespace lamina
