#include "tune/tuning_device.h"

#include "base/error.h"
#include "base/options/option_spelling.h"
#include "lamina/version.h"
#include "platform/io/files.h"
#include "platform/process/shared_library.h"
#include "session/program_impl.h"
#include "session/session.h"

namespace lamina {
namespace {

// Kernels change between builds of one version too.
std::string BuildIdentity() {
  const std::string path =
      platform::OwnLibraryPath().value_or(platform::ProgramPath().value_or(""));
  const platform::FileStatus file = platform::StatusOf(path).value;
  return fmt::format("{} {} {}", Version(), file.size, file.modified_ns);
}

std::string MachineIdentity(Backend& backend) {
  const MachineInfo& info = backend.info();
  std::string identity = fmt::format("{}|{}|{} {}|{}|cores", info.cpu, info.system,
                                     TargetName(info.target), info.features, backend.release());
  for (const Core& core : info.cores) identity += fmt::format(" {}:{}", core.id, core.capacity);
  return identity + fmt::format(" quota {}", info.quota_cores);
}

}  // namespace

TuningDevice::TuningDevice(const Machine& machine, const CompileOptions& options, Control control)
    : module_options_{.machine = machine,
                      .threads = options.threads,
                      .cores = options.asked.cores,
                      .control = {control.timeout_seconds, control.interrupted}},
      control_(std::move(control)) {
  const std::string_view target = TargetName(options.processor.target);
  if (target != machine.target()) {
    ThrowInvalid(
        "tuning times kernels on the machine, which is {}, so it cannot be for {}; tune on the "
        "board itself, through its agent",
        machine.target(), SpellOption("target", target));
  }
  identity_ = fmt::format("{}|{}|{} threads on", BuildIdentity(),
                          MachineIdentity(machine.backend()), options.threads);
  for (const int core : options.asked.cores) identity_ += fmt::format(" {}", core);
}

Module TuningDevice::Load(ProgramDef program) const {
  return Load(MakeProgram(std::move(program)));
}

Module TuningDevice::Load(const Program& program) const { return Module(program, module_options_); }

CacheEntry TuningDevice::Cached(std::string_view key) const {
  return {"tuning", fmt::format("{}\n{}\n", identity_, key)};
}

void TuningDevice::ShowProgress(std::string_view what, int64_t done, int64_t total) const {
  if (control_.progress) control_.progress(what, done, total);
}

}  // namespace lamina
