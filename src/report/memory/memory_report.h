#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lamina/render_options.h"
#include "measure/samples.h"
#include "program/program.h"

namespace lamina {

// The bytes behind one kernel call, or behind the whole model on one device.
struct MemoryRow {
  std::string name;
  std::string kernel;
  DeviceKind device = DeviceKind::kCpu;
  std::vector<std::string> layers;
  std::string output_shape;
  int64_t workspace_bytes = 0;
  int64_t io_bytes = 0;
  int64_t constant_bytes = 0;
  int64_t live_bytes = 0;
  int32_t step = -1;       // In the plan, whose lifetimes count steps.
  int64_t strip_rows = 0;  // If it runs strip by strip.
};

struct MemoryBuffer {
  Buffer buffer;
  std::vector<std::string> tensors;  // None for workspace.
};

struct TextureTenant {
  std::string name;
  int64_t lower = 0;
  int64_t upper = 0;
  int64_t width = 0;
  int64_t height = 0;
};

struct MemoryTexture {
  Texture texture;
  std::vector<TextureTenant> tensors;
  bool holds_constant = false;
};

struct MemoryReport {
  std::string model;
  bool measured = false;  // On the VM, rather than planned.
  int threads = 1;
  std::optional<int64_t> budget_bytes;
  int64_t arena_bytes = 0;  // For the VM, its pool.
  int64_t lower_bound_bytes = 0;
  int64_t constant_bytes = 0;
  int64_t io_bytes = 0;
  int64_t texture_bytes = 0;

  std::vector<MemoryRow> devices;  // The whole model on each device that it uses, the CPU first.
  std::vector<MemoryRow> calls;    // By CallId.
  std::vector<std::pair<std::string, int64_t>> function_peaks;  // The VM's, in bytes.

  CallId peak_call = -1;
  std::vector<std::string> peak_tensors;
  std::vector<int32_t> peak_buffers;  // Largest first.

  std::vector<MemoryBuffer> buffers;
  std::vector<MemoryTexture> textures;
  std::vector<std::string> notes;
  std::vector<std::string> warnings;
};

MemoryReport ReportPlannedMemory(const ProgramDef& program, const StaticPlan& plan);
// For a program without a plan: what its declared shapes fix, with 0 for the rest.
MemoryReport ReportDeclaredMemory(const ProgramDef& program);
// The samples may come from another machine: this throws unless they fit the program.
MemoryReport ReportMeasuredMemory(const ProgramDef& program, const ProfileSamples& samples,
                                  int64_t io_bytes);

std::string Render(const MemoryReport& report, const RenderOptions& options);  // Table, JSON, CSV.

}  // namespace lamina
