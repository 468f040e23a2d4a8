#pragma once

#include <string>
#include <vector>

#include "lamina/report_data.h"

namespace lamina {

inline constexpr size_t kMostBlockRows = 50;

// For each kernel, its role in the model's repeated blocks. There are at most `most` roles: past
// that, the quickest share one.
std::vector<std::string> RowRoles(const std::vector<ProfileRow>& kernels, size_t most);

}  // namespace lamina
