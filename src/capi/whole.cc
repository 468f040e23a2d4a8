#include "capi/contents.h"
#include "families_generated.h"

namespace lamina::capi {

const Contents& LinkedContents() {
  static constexpr Contents kWhole = {.op_families = kOpDefFamilies,
                                      .variant_families = kVariantFamilies,
                                      .make_vm = MakeVirtualMachine,
                                      .plan_vm = VmPlanForThreads,
                                      .make_device_executor = MakeDeviceExecutor};
  return kWhole;
}

}  // namespace lamina::capi
