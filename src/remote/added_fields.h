#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "remote/first_protocol.h"
#include "remote/message_fields.h"

// An agent ignores a field that it does not know, and would then measure something other than what
// was asked. So it lists the fields of each request that were added since the first protocol, and a
// client sets no other. Nothing here needs to change when a field is added.
namespace lamina::remote {

struct AddedField {
  std::string path;         // Its position in each table on the way to it, as in "1.8".
  std::string_view option;  // Empty unless it is one that users set.
  bool is_set = false;      // To something other than its default.
};

template <typename T>
concept WireTable = requires(const T& table) {
  FieldsOf(table);
};

template <typename T>
concept WireList = requires(T list) {
  list.emplace_back();
};

// Calls `visit(index, a's member, b's member)` for each field.
template <typename Table, typename Visit>
void ForEachFieldOfBoth(const Table& a, const Table& b, const Visit& visit) {
  [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
    (visit(kIndex, std::get<kIndex>(FieldsOf(a)), std::get<kIndex>(FieldsOf(b))), ...);
  }
  (std::make_index_sequence<std::tuple_size_v<decltype(FieldsOf(a))>>());
}

template <typename T>
bool SameOnTheWire(const T& a, const T& b) {
  if constexpr (WireList<T>) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end(),
                      SameOnTheWire<typename T::value_type>);
  } else if constexpr (WireTable<T>) {
    bool same = true;
    ForEachFieldOfBoth(a, b, [&same](size_t, const auto& left, const auto& right) {
      same = same && SameOnTheWire(left, right);
    });
    return same;
  } else {
    return a == b;
  }
}

template <typename T>
void CollectAddedFields(const T& value, const std::string& prefix, std::vector<AddedField>& found) {
  if constexpr (WireList<T>) {
    using Element = typename T::value_type;
    if constexpr (WireTable<Element>) {
      CollectAddedFields(Element{}, prefix, found);  // Even an empty list has its fields.
      for (const Element& element : value) CollectAddedFields(element, prefix, found);
    }
  } else if constexpr (WireTable<T>) {
    ForEachFieldOfBoth(value, T{}, [&](size_t index, const auto& member, const auto& unset) {
      const std::string path = prefix + std::to_string(index);
      if (index >= kFirstFieldCount<T>) {
        found.push_back({path, OptionNameOf(value, &member), !SameOnTheWire(member, unset)});
      }
      CollectAddedFields(member, path + ".", found);
    });
  }
}

template <typename Request>
std::vector<AddedField> AddedFieldsOf(const Request& request) {
  std::vector<AddedField> found;
  CollectAddedFields(request, "", found);
  return found;
}

}  // namespace lamina::remote
