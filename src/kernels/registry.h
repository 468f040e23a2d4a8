#pragma once

#include <map>
#include <memory>
#include <span>
#include <vector>

#include "base/function_ref.h"
#include "kernels/variant.h"

namespace lamina {

// The operators and variants that a model or a program may use. Importing, choosing kernels and
// loading are each given one and name no family themselves, so a binary links only what its
// registry holds. Every operator has its reference variant besides those added.
class Registry {
 public:
  // The tables must outlive the registry. These throw for a name that is taken.
  void Add(std::span<const OpDef> ops);
  void Add(std::span<const Variant> variants);
  void Add(std::shared_ptr<const OpDef> op);

  // These give null if there is none.
  const OpDef* FindOp(std::string_view name) const;
  const Variant* FindVariant(std::string_view id, std::string_view op, int packing_version) const;

  std::vector<const OpDef*> ops() const;  // Sorted by name.
  // Retired ones too, but not the reference.
  const std::vector<const Variant*>& variants() const { return variants_; }

  // The tuned variants that may be chosen for `op`, in the order in which they were added.
  std::vector<const Variant*> Applicable(const Operation& op,
                                         DeviceKind device = DeviceKind::kCpu) const;

  // Only what the predicates keep, such as what another machine has.
  Registry Filtered(FunctionRef<bool(const OpDef&)> keep_op,
                    FunctionRef<bool(const Variant&)> keep_variant) const;

 private:
  std::map<std::string_view, const OpDef*> ops_;
  std::vector<const Variant*> variants_;
  std::multimap<std::string_view, const Variant*> variants_by_op_;
  std::vector<std::shared_ptr<const OpDef>> owned_ops_;
};

// All that Lamina has.
const std::shared_ptr<const Registry>& BuiltInRegistry();

}  // namespace lamina
