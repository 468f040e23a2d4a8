#pragma once

#include <cstdint>
#include <optional>

namespace lamina {

// All the memory that running a program takes, but for Lamina's code and its threads' stacks.
struct TotalMemory {
  int64_t constant_bytes = 0;  // The weights, as stored.
  int64_t arena_bytes = 0;     // For the VM, its pool.
  int64_t io_bytes = 0;
  int64_t state_bytes = 0;
  int64_t texture_bytes = 0;
  int64_t runtime_bytes = 0;  // A bound on Lamina's own tables.

  int64_t total_bytes() const;  // The sum of those.

  // The weights in the source file, which programs of the first release do not record.
  std::optional<int64_t> source_constant_bytes;
  std::optional<int64_t> total_budget_bytes;
};

}  // namespace lamina
