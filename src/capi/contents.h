#pragma once

// All that a runtime links is reached from one table. That of the whole runtime is in whole.cc, and
// select/main.cc writes one that names less, so that the linker leaves the rest out.

#include <optional>
#include <span>
#include <string_view>

#include "kernels/cpu/families.h"
#include "kernels/opencl/families.h"
#include "ops/families/families.h"
#include "program/bounded/pack_vm_plan.h"
#include "program/format/stored_kernels.h"
#include "program/plan/total_memory.h"
#include "program/verify/verify.h"
#include "runtime/device_executor.h"
#include "runtime/vm/vm.h"

namespace lamina::capi {

template <typename Entry>
struct NamedFamily {
  std::string_view function_name;  // Qualified.
  Family<Entry> (*entries)();
};

struct VmParts {
  decltype(&MakeVirtualMachine) make = nullptr;
  decltype(&VmPlanForThreads) plan = nullptr;
  VmPlanVerifier verify_plan = nullptr;
  TotalMemory (*total)(const ProgramDef& program, const VmPlan& plan) = nullptr;
};

inline constexpr VmParts kVmParts = {MakeVirtualMachine, VmPlanForThreads, VerifyVmPlan,
                                     PlannedTotal};

struct Contents {
  std::span<const NamedFamily<OpDef>> op_families;
  std::span<const NamedFamily<Variant>> variant_families;
  // What a cut-down runtime was made for. It refuses whatever else it happens to hold, since that
  // changes between releases.
  std::optional<std::span<const StoredKernel>> selection;

  // These are null where the VM or the GPU is left out.
  VmParts vm;
  decltype(&MakeDeviceExecutor) make_device_executor = nullptr;
};

const Contents& LinkedContents();

}  // namespace lamina::capi
