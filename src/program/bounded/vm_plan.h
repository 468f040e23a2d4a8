#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "program/plan/plan.h"

namespace lamina {

// The space of one tensor or workspace, in the VM's block of memory.
struct Slot {
  static constexpr int64_t kNowhere = -1;

  int64_t size_bytes = 0;  // The most that it ever takes.
  // Nowhere for whatever is empty, is the caller's or constant, or lives in another's space.
  int64_t offset_bytes = kNowhere;
};

// The first calls of a program, such as a detector's network, left to the graph executor so that
// they can run in strips. Their arena is the workspace of call 0, and only what they hand over to
// the VM has a slot.
struct StaticPrefix {
  int32_t calls = 0;
  StaticPlan plan;
};

// Lets the VM run a program whose sizes are all bounded in one block: the arena, and after it the
// model's outputs.
struct VmPlan {
  int threads = 1;
  std::optional<int64_t> budget_bytes;        // For the arena.
  std::optional<int64_t> total_budget_bytes;  // For everything.
  int64_t arena_bytes = 0;
  int64_t output_bytes = 0;
  // By TensorId. A loop's carried parameter has room for two of its size, which trips use in turn.
  std::vector<Slot> tensors;
  std::vector<Slot> workspaces;  // By CallId.
  std::vector<Slot> results;     // By model output, for a copy of an input or constant.
  // By CallId: the input whose space output 0 takes over, or -1.
  std::vector<int32_t> overwritten_inputs;
  std::optional<StaticPrefix> prefix;

  int32_t prefix_calls() const { return prefix ? prefix->calls : 0; }
  bool has_budget() const { return budget_bytes || total_budget_bytes; }
};

}  // namespace lamina
