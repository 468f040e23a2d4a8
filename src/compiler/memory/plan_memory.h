#pragma once

#include "compiler/compile.h"
#include "graph/graph.h"
#include "program/program.h"

namespace lamina {

// Reorders the main graph of a static model, where another order has a lower peak.
void OrderForMemory(Model& model, std::shared_ptr<const Registry> registry);

// Sets the plan of a static program whose kernels are chosen but whose weights are not yet packed:
// the fastest whose arena fits the budget, or else the smallest. For that it may choose other
// kernels. Returns the time that the plan adds to that of the calls as they were.
double PlanMemory(ProgramDef& program, const CompileOptions& options,
                  std::optional<int64_t> budget_bytes);

// What sets the size of the program's arena, for a message: "layer 'NAME'" and more.
std::string CauseOfArena(const ProgramDef& program);

}  // namespace lamina
