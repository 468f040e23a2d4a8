#pragma once

#include "fit/search/workbench.h"

namespace lamina::fit {

struct Outcome {
  Finished finished;  // The answer, or else the nearest miss.
  std::optional<Fidelity> held_out;
  int proofs = 1;  // How many programs the held-out samples have seen.
};

// The layers' costs only roughly add up. So it solves, measures the whole program, corrects the
// limits by what the sums missed, and solves again.
Outcome Search(const Problem& problem, Workbench& bench);

bool MeetsErrorLimits(const FitOptions& options, const Fidelity& fidelity);

}  // namespace lamina::fit
