#pragma once

#include <string>
#include <string_view>

#include "planner/packing.h"

namespace lamina {

struct PackedCsv {
  std::string csv;  // The same buffers in order, with `offset`. It is valid whatever the verdict.
  Verdict verdict = Verdict::kFits;
  int64_t height_bytes = 0;
  int64_t lower_bound_bytes = 0;
  std::string summary;  // One line for people, which states the verdict.
};

// Packs the buffers of a table in MiniMalloc's format. Errors name the line and the column.
PackedCsv PackCsv(std::string_view text, std::optional<int64_t> capacity);

// The same with other limits on the work than PackCsv's, which allow a few seconds.
PackedCsv PackCsv(std::string_view text, const PackOptions& options);

}  // namespace lamina
