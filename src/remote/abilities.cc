#include "remote/abilities.h"

#include "kernels/registry.h"
#include "remote/added_fields.h"
#include "remote/frame.h"

namespace lamina::remote {
namespace {

template <typename... Types>
std::vector<KnownRequest> RequestsAmong(std::type_identity<std::variant<Types...>> /*message*/) {
  std::vector<KnownRequest> requests;
  const auto add = [&requests]<typename T>(std::type_identity<T>) {
    if constexpr (kIsRequest<T>) {
      requests.push_back({FrameTypeOf<T>()});
      for (const AddedField& field : AddedFieldsOf(T{}))
        requests.back().added_fields.push_back(field.path);
    }
  };
  (add(std::type_identity<Types>()), ...);
  return requests;
}

}  // namespace

Abilities OwnAbilities() {
  Abilities abilities{.newest_opset = kNewestOpset,
                      .opcode_count = kOpcodeCount,
                      .requests = RequestsAmong(std::type_identity<Message>())};
  for (const DType dtype : kAllDTypes) abilities.dtypes.push_back(static_cast<int32_t>(dtype));
  const Registry& registry = *BuiltInRegistry();
  for (const OpDef* op : registry.ops()) {
    abilities.operators.push_back({std::string(op->name), std::string(op->attributes)});
  }
  for (const Variant* variant : registry.variants()) {
    abilities.variants.push_back(
        {std::string(variant->id), std::string(variant->op), variant->packing_version});
  }
  return abilities;
}

}  // namespace lamina::remote
