#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lamina/compiler.h"
#include "lamina/decoder.h"
#include "lamina/render_options.h"
#include "lamina/report_data.h"

namespace lamina {

// The findings of a measurement or an analysis: one of the structs in lamina/report_data.h, and its
// formats. It is immutable and cheap to copy. It holds no module, so it may outlive one.
class Report {
 public:
  using Renderer = std::function<std::string(const RenderOptions&)>;

  // A report that only renders, and has no kind.
  explicit Report(Renderer renderer, std::string failure = "")
      : renderer_(std::move(renderer)), failure_(std::move(failure)) {}

  // A report of `data`, which may be another's after editing. Throws if its parts disagree.
  template <typename Data>
  static Report Of(Data data) {
    return OfKind(Data::kKind, std::make_shared<const Data>(std::move(data)));
  }

  // Both read the JSON of any kind of report, from any release.
  static Report Load(const std::string& path);
  static Report FromJson(std::string_view json);
  // Writes JSON, whole or not at all.
  void Save(const std::string& path) const;

  // The kKind of its data, such as "profile".
  std::string_view kind() const { return kind_; }

  // As in data<ProfileReport>(). Throws for another kind. It lives as long as any copy of this.
  template <typename Data>
  const Data& data() const {
    return *static_cast<const Data*>(DataOfKind(Data::kKind));
  }

  // Every report has a table and JSON. Asking for a format that it lacks throws.
  std::string Render(const RenderOptions& options = {}) const { return renderer_(options); }

  // For reports that check something: what failed, in one line, or nothing.
  const std::string& failure() const { return failure_; }

 private:
  static Report OfKind(std::string_view kind, std::shared_ptr<const void> data);
  const void* DataOfKind(std::string_view kind) const;

  Renderer renderer_;
  std::string failure_;
  std::string_view kind_;
  std::shared_ptr<const void> data_;
};

// Time and memory, layer by layer.
Report Profile(Module& module, const ProfileOptions& options = {});
// The rows that `options.by` and `options.top` ask for. Their times have the same sum either way.
std::vector<ProfileRow> SelectRows(const ProfileReport& report, const RenderOptions& options);
// Module::Benchmark, with a description of the model and the machine.
Report Bench(Module& module, const BenchOptions& options = {});
// The same for a decoder, which is reset afterwards. The rows of its profile are those of the whole
// prompt, and then those of one later token.
Report Profile(Decoder& decoder, const DecodeOptions& work = {},
               const ProfileOptions& options = {});
Report Bench(Decoder& decoder, const DecodeOptions& work = {},
             const BenchOptions& options = {.number = 1});

// The same benchmark or profile, with a failure if the median of its runs is over the limit. For a
// profile, those are the runs without the probe.
Report CheckLatency(const Report& report, double max_latency_us);

// The memory plan of a static program, for `threads` threads or else for those that it was planned
// for. Nothing runs, and the arena is not allocated.
Report PlannedMemory(const Program& program, int threads = 0);
// The high-water marks of one run, for programs that have no plan.
Report MeasuredMemory(Module& module);

// The bytes that one kernel, or the whole model under the name "__main__", needs on one device.
struct FunctionInfo {
  std::string name;
  std::string device;
  std::string kernel;
  std::vector<std::string> layers;
  int64_t workspace_bytes = 0;  // For the whole model, the arena.
  int64_t io_bytes = 0;
  int64_t constant_bytes = 0;
  int64_t live_bytes = 0;
};
// Sizes that depend on run-time shapes count as 0.
std::vector<FunctionInfo> FunctionMetadata(const Program& program);

// Inputs, outputs and kernels, and what keeps the model from compiling or from being static. It
// reports on a model with unsupported operators too, and names them as its failure.
Report Inspect(const Source& source, const BuildOptions& options = {});
std::string GraphJson(const Program& program);     // TVM's graph JSON.
std::string MetadataJson(const Program& program);  // TVM's metadata.json, version 7.
std::string Bytecode(const Program& program);

// What changed between two profiles, given as reports or as JSON text. It fails if time or memory
// grew by more than `fail_above`, a fraction, and by more than noise explains.
Report Diff(const Report& before, const Report& after,
            std::optional<double> fail_above = std::nullopt);
Report Diff(std::string_view old_json, std::string_view new_json,
            std::optional<double> fail_above = std::nullopt);

// Packs the buffers of a CSV text (id, lower, upper, size). Its CSV form adds their offsets.
Report PlanBuffers(std::string_view csv, std::optional<int64_t> capacity_bytes = std::nullopt);

}  // namespace lamina
