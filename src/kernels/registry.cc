#include "kernels/registry.h"

namespace lamina {

void Registry::Add(std::span<const OpDef> ops) {
  for (const OpDef& op : ops) {
    if (!ops_.emplace(op.name, &op).second) {
      ThrowInvalid("there already is an operator called {}", op.name);
    }
  }
}

void Registry::Add(std::span<const Variant> variants) {
  for (const Variant& variant : variants) {
    if (variant.estimate_ns == nullptr) ThrowInvalid("the kernel {} has no estimate", variant.id);
    if (FindVariant(variant.id, variant.op, variant.packing_version) != nullptr) {
      ThrowInvalid("there already is a kernel called {} for {}", variant.id, variant.op);
    }
    variants_.push_back(&variant);
    variants_by_op_.emplace(variant.op, &variant);
  }
}

void Registry::Add(std::shared_ptr<const OpDef> op) {
  Add(std::span(op.get(), 1));
  owned_ops_.push_back(std::move(op));
}

const OpDef* Registry::FindOp(std::string_view name) const {
  const auto found = ops_.find(name);
  return found != ops_.end() ? found->second : nullptr;
}

const Variant* Registry::FindVariant(std::string_view id, std::string_view op,
                                     int packing_version) const {
  const auto matches = [&](const Variant& variant) {
    return variant.id == id && variant.packing_version == packing_version;
  };
  if (matches(ReferenceVariant())) return &ReferenceVariant();
  for (auto [entry, end] = variants_by_op_.equal_range(op); entry != end; ++entry) {
    if (matches(*entry->second)) return entry->second;
  }
  return nullptr;
}

std::vector<const OpDef*> Registry::ops() const {
  std::vector<const OpDef*> sorted;
  sorted.reserve(ops_.size());
  for (const auto& entry : ops_) sorted.push_back(entry.second);
  return sorted;
}

std::vector<const Variant*> Registry::Applicable(const Operation& op, DeviceKind device) const {
  std::vector<const Variant*> applicable;
  for (auto [entry, end] = variants_by_op_.equal_range(op.def->name); entry != end; ++entry) {
    const Variant* variant = entry->second;
    if (!variant->retired && variant->device == device && CanCompute(*variant, op)) {
      applicable.push_back(variant);
    }
  }
  return applicable;
}

Registry Registry::Filtered(FunctionRef<bool(const OpDef&)> keep_op,
                            FunctionRef<bool(const Variant&)> keep_variant) const {
  Registry kept;
  kept.owned_ops_ = owned_ops_;
  for (const auto& [name, op] : ops_) {
    if (keep_op(*op)) kept.Add(std::span(op, 1));
  }
  for (const Variant* variant : variants_) {
    if (keep_variant(*variant)) kept.Add(std::span(variant, 1));
  }
  return kept;
}

}  // namespace lamina
