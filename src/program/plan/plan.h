#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace lamina {

// The values are stored in program files.
enum class Region : uint8_t {
  kNone = 0,  // A constant, which is read where it is; or a tensor that nothing uses.
  kInput = 1,
  kOutput = 2,
  kArena = 3,
  kTexture = 4,
};

// Where one tensor lives.
struct Placement {
  Region region = Region::kNone;
  int32_t index = 0;         // Of the model input, model output, buffer or texture.
  int64_t offset_bytes = 0;  // From the start of that.
  int64_t pitch = 0;         // As TensorView::pitch.
  int64_t window_rows = 0;   // Inside a chain, only this many rows exist at a time. 0: all do.
};

// A part of the arena, alive on steps [lower, upper). Aliased tensors share one.
struct Buffer {
  std::string name;
  int32_t lower = 0;
  int32_t upper = 0;
  int64_t size_bytes = 0;
  int64_t offset_bytes = 0;
};

// A two-dimensional RGBA image on the GPU, shared by tensors whose lifetimes are disjoint.
struct Texture {
  int64_t width = 0;
  int64_t height = 0;
  bool half = false;  // Stored as float16.
  std::string scope;
};

// One kernel call. A call that is in no step is an alias: its outputs are already in place.
struct Step {
  int32_t call = 0;
  int32_t workspace_buffer = -1;  // -1: none.
  // Not stored. PlanForThreads sets it where the stored workspace suffices for only one thread.
  bool single_threaded = false;
};

// Consecutive steps that run strip by strip, so that the tensors between them never exist whole.
struct Chain {
  int32_t first_step = 0;
  int32_t step_count = 0;
  int64_t strip_rows = 0;  // Of the last step's output.
};

// Everything that the graph executor needs to run a static model in one arena.
struct StaticPlan {
  int threads = 1;
  std::optional<int64_t> budget_bytes;  // For the arena.
  std::optional<int64_t> total_budget_bytes;
  int64_t arena_bytes = 0;
  std::vector<Placement> placements;  // By TensorId.
  std::vector<Buffer> buffers;
  std::vector<Texture> textures;
  std::vector<Step> steps;
  std::vector<Chain> chains;

  int threads_of(const Step& step) const { return step.single_threaded ? 1 : threads; }
};

}  // namespace lamina
