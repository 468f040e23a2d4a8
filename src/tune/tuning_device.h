#pragma once

#include <string>

#include "base/cache/disk_cache.h"
#include "compiler/compile_options.h"

namespace lamina {

// Where kernels are timed, and what was learnt there before.
class TuningDevice {
 public:
  // Throws unless `options` are for that machine's processor.
  TuningDevice(const Machine& machine, const CompileOptions& options, Control control);

  // `program` is finished, but need not be verified.
  Module Load(ProgramDef program) const;
  Module Load(const Program& program) const;

  // For this machine, these threads and this build of Lamina alone.
  CacheEntry Cached(std::string_view key) const;

  void ShowProgress(std::string_view what, int64_t done, int64_t total) const;

 private:
  ModuleOptions module_options_;
  Control control_;
  std::string identity_;
};

}  // namespace lamina
