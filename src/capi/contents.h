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
#include "runtime/device_executor.h"
#include "runtime/vm/vm.h"

namespace lamina::capi {

template <typename Entry>
struct Family {
  std::string_view function_name;  // Qualified.
  std::span<const Entry> (*entries)();
};

struct Contents {
  std::span<const Family<OpDef>> op_families;
  std::span<const Family<Variant>> variant_families;
  // What a cut-down runtime was made for. It refuses the rest of its families too, since which
  // those are changes between releases.
  std::optional<std::span<const StoredKernel>> selection;

  // These are null where the VM or the GPU is left out.
  decltype(&MakeVirtualMachine) make_vm = nullptr;
  decltype(&VmPlanForThreads) plan_vm = nullptr;
  decltype(&MakeDeviceExecutor) make_device_executor = nullptr;
};

const Contents& LinkedContents();

}  // namespace lamina::capi
