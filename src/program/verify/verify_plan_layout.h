#pragma once

#include "program/program.h"

namespace lamina {

// The part of VerifyPlan that does not depend on what the calls do: every index is in range, every
// tensor fits its storage, and buffers that are alive together are apart.
void VerifyPlanLayout(const ProgramDef& program, const StaticPlan& plan);

// Whether two tensors of one storage may have a byte in common, in a plan that passed that check.
bool MayShareBytes(const ProgramDef& program, const StaticPlan& plan, TensorId a, TensorId b);

}  // namespace lamina
