#pragma once

#include "program/program.h"

namespace lamina {

// The bytes behind one call. Every figure is a checked 64-bit count.
struct CallMemory {
  bool is_alias = false;  // No kernel runs: its outputs are already in place.
  int32_t step = 0;       // For an alias, the next step to run, which may be one past the last.
  int32_t chain = -1;     // Index in StaticPlan::chains, if it runs strip by strip.
  int64_t workspace_bytes = 0;
  int64_t io_bytes = 0;        // All its inputs, constants aside, and outputs; each tensor once.
  int64_t constant_bytes = 0;  // As stored, so after packing.
  int64_t live_bytes = 0;      // The arena's buffers that exist meanwhile, workspace included.
};

// What a static program takes, worked out from its plan without allocating any tensor.
struct MemoryAccount {
  int threads = 1;
  int64_t arena_bytes = 0;
  int64_t lower_bound_bytes = 0;  // The most that is alive at once. The rest of the arena is waste.
  int64_t constant_bytes = 0;     // Each constant once.
  int64_t input_bytes = 0;
  int64_t output_bytes = 0;
  int64_t io_bytes = 0;       // The two together.
  int64_t texture_bytes = 0;  // On the GPU.

  std::vector<CallMemory> calls;                      // By CallId.
  std::vector<std::vector<TensorId>> buffer_tensors;  // By buffer; none for workspace.

  // Where the lower bound is first reached. Both are -1 in a program with no steps.
  int32_t peak_step = -1;
  CallId peak_call = -1;
  std::vector<int32_t> peak_buffers;   // Alive then, largest first.
  std::vector<TensorId> peak_tensors;  // Those that they hold at that moment, in the same order.
};

// `plan` is the program's own, verified, or what PlanForThreads made of it.
MemoryAccount AccountMemory(const ProgramDef& program, const StaticPlan& plan);

int64_t TextureBytes(const Texture& texture);

}  // namespace lamina
