#pragma once

#include <span>
#include <string>
#include <vector>

#include "compiler/cost/cost_model.h"

namespace lamina {

// The ways to run one call, which stands for all that are like it.
struct Contest {
  const Call* call = nullptr;
  std::vector<KernelChoice> entrants;  // The first is the one that estimates favour.
  std::string key;                     // Of the operation and the entrants.
  double estimated_ns = 0;             // Of all entrants together.
  int64_t bytes = 0;                   // That timing them takes.
  std::vector<double> measured_ns;     // By entrant, as elapsed.
};

struct Contests {
  std::vector<Contest> list;
  int64_t untimed_calls = 0;  // They have a choice, but their work is known only at run time.
};

// They refer to `lowered`.
Contests FindContests(const ProgramDef& lowered, const CompileOptions& options);

// A program with a call for each entrant, whose only purpose is to be profiled. Entrants take turns
// within each run, so that the machine's drift touches all alike, and other layers' weights pass
// through the caches between two uses of the same ones.
struct HeatProgram {
  ProgramDef program;                               // Its weights are not yet packed.
  std::vector<std::pair<size_t, size_t>> entrants;  // By call: the contest, and its entrant.
};
HeatProgram MakeHeatProgram(const ProgramDef& lowered, std::span<Contest* const> contests,
                            const CompileOptions& options);

// Such as "conv.winograd4 block_tiles=32".
std::string ChoiceText(const KernelChoice& choice);

}  // namespace lamina
