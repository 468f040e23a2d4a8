#pragma once

#include "fit/search/search.h"

namespace lamina::fit {

// The report of a search. For the frontier it judges the programs that surveyed the forms.
FitReport DescribeOutcome(const Problem& problem, const Outcome& outcome, Workbench& bench);

// Says so if even perfect agreement on the held-out samples could not show what was asked for.
std::optional<std::string> WarningOfFewSamples(const Problem& problem);

}  // namespace lamina::fit
