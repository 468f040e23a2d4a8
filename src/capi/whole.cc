#include "capi/contents.h"
#include "families_generated.h"

namespace lamina::capi {

const Contents& LinkedContents() {
  static constexpr Contents kWhole = {.op_families = kOpDefFamilies,
                                      .variant_families = kVariantFamilies,
                                      .vm = kVmParts,
                                      .make_device_executor = MakeDeviceExecutor};
  return kWhole;
}

}  // namespace lamina::capi
