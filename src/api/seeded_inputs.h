#pragma once

#include <string>
#include <vector>

#include "lamina/runtime.h"

namespace lamina {

// Adds a note with the options that would give what Lamina chose itself, unless there are none.
void DescribeAssumptions(const std::string& options, std::vector<std::string>& notes);

// Adds a note that says which inputs hold seeded data, and a warning if that data decides a branch,
// a trip count or the size of a result.
void DescribeSeededInputs(Module& module, std::vector<std::string>& notes,
                          std::vector<std::string>& warnings);

}  // namespace lamina
