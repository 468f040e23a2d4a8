#include "graph/lists.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "ops/forms/key_order.h"

namespace lamina {

Tensor ListAttribute(const Attributes& attrs, std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    const AttributeValue* value = attrs.Find(name);
    if (value == nullptr) continue;
    Tensor list;
    if (const auto* tensor = std::get_if<Tensor>(value)) {
      list = tensor->Reshaped({tensor->shape().element_count()});
    } else if (const auto* strings = std::get_if<std::vector<std::string>>(value)) {
      list = Tensor::FromStrings({std::ssize(*strings)}, *strings);
    } else if (std::holds_alternative<std::vector<float>>(*value)) {
      list = VectorTensor(attrs.Floats(name));
    } else {
      list = VectorTensor(attrs.Ints(name));
    }
    if (LengthOf(list) > 0) return list;
  }
  return {};
}

Tensor RequiredList(const Attributes& attrs, std::initializer_list<std::string_view> names) {
  Tensor list = ListAttribute(attrs, names);
  if (!list.defined()) {
    ThrowInvalid("it needs the attribute {}",
                 Join(std::vector<std::string>(names.begin(), names.end()), " or "));
  }
  return list;
}

Tensor ClassLabels(const Attributes& attrs) {
  return RequiredList(attrs, {"classlabels_strings", "classlabels_int64s", "classlabels_ints"});
}

Tensor SortedKeyPositions(const Tensor& keys) {
  std::vector<int64_t> positions(LengthOf(keys));
  std::iota(positions.rbegin(), positions.rend(), 0);
  DispatchKey(keys.dtype(), [&]<typename Key>(const Key&) {
    const std::span<const Key> values = keys.values<Key>();
    const auto precedes = [&](int64_t a, int64_t b) { return KeyOrder(values[a], values[b]); };
    std::stable_sort(positions.begin(), positions.end(), precedes);
    positions.erase(std::unique(positions.begin(), positions.end(), std::not_fn(precedes)),
                    positions.end());
  });
  return VectorTensor<int64_t>(positions);
}

Tensor Picked(const Tensor& list, const Tensor& positions) {
  return Evaluate(GetOp("Gather"), kNewestOpset, {}, std::array{list, positions})[0];
}

Tensor CastTensor(const Tensor& tensor, DType dtype) {
  return Evaluate(GetOp("Cast"), kNewestOpset, {{"to", static_cast<int64_t>(dtype)}},
                  {&tensor, 1})[0];
}

}  // namespace lamina
