#pragma once

#include "lamina/report_data.h"

namespace lamina {

// For a decoder that takes `total` in all, with points at `lengths`, or else evenly spread ones.
ContextUse DescribeContext(const Program& program, const TotalMemory& total,
                           std::vector<int64_t> lengths = {});

}  // namespace lamina
