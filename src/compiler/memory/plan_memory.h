#pragma once

#include "compiler/compile.h"
#include "graph/graph.h"
#include "program/program.h"

namespace lamina {

// Reorders the main graph of a static model, where another order has a lower peak.
void OrderForMemory(Model& model, std::shared_ptr<const Registry> registry);

// Sets the plan of a static program whose variants are chosen but whose weights are not yet packed.
// To meet a budget it may choose other variants. Throws BudgetError if nothing fits.
void PlanMemory(ProgramDef& program, const CompileOptions& options);

}  // namespace lamina
