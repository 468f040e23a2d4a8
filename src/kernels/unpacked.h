#pragma once

#include "kernels/variant.h"

namespace lamina {

// The rules of Unpacked, each given the variant that packs.
namespace unpacked {

bool Applies(const Variant& packing, const Operation& op);
double EstimateNs(const Variant& packing, const Operation& op, Processor processor);
int64_t WorkspaceBytes(const Variant& packing, const Operation& op, const KernelSetup& setup);
std::unique_ptr<Kernel> Prepare(const Variant& packing, const Operation& op,
                                const PrepareOptions& options);

}  // namespace unpacked

// The same kernel on plain weights, which it packs into its workspace before each run. That serves
// weights which arrive at run time, and those whose packing is not worth the bytes that it adds.
template <const Variant& kPacking>
Variant Unpacked(std::string_view id) {
  Variant variant = kPacking;
  variant.id = id;
  variant.packed_inputs = {};
  variant.parameters = {};
  variant.applies = [](const Operation& op) { return unpacked::Applies(kPacking, op); };
  variant.estimate_ns = [](const Operation& op, Processor processor) {
    return unpacked::EstimateNs(kPacking, op, processor);
  };
  variant.workspace_bytes = [](const Operation& op, const KernelSetup& setup) {
    return unpacked::WorkspaceBytes(kPacking, op, setup);
  };
  variant.prepare = [](const Operation& op, const PrepareOptions& options) {
    return unpacked::Prepare(kPacking, op, options);
  };
  return variant;
}

}  // namespace lamina
