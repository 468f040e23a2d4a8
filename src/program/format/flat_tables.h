#pragma once

#include <flatbuffers/flatbuffers.h>

#include <cstring>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "base/error.h"

// What the readers and writers of FlatBuffers tables share.
namespace lamina {

// Whether `bytes`, which must be aligned to 8, are a well-formed `Root`. It takes linear time.
template <typename Root>
bool IsWellFormedTable(std::span<const std::byte> bytes) {
  constexpr flatbuffers::uoffset_t kMaxDepth = 16;
  constexpr size_t kSmallestTableBytes = 8;  // With the offset that leads to it.
  if (bytes.size() < kSmallestTableBytes || bytes.size() >= FLATBUFFERS_MAX_BUFFER_SIZE) {
    return false;
  }
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size(),
                                 kMaxDepth, bytes.size() / kSmallestTableBytes);
  return verifier.VerifyBuffer<Root>(nullptr);
}

// Copies fields out of a well-formed buffer; an absent one is empty. Tables may share strings and
// vectors, so a small buffer could stand for a huge value: no more is copied than it holds.
class TableReader {
 public:
  explicit TableReader(size_t buffer_bytes) : bytes_left_(buffer_bytes) {}

  std::string String(const flatbuffers::String* text) {
    if (text == nullptr) return {};
    Charge(text->size());
    return text->str();
  }

  // By memcpy, since the FlatBuffers verifier checks only that elements are aligned to 4.
  template <typename Element>
  auto Values(const flatbuffers::Vector<Element>* vector) {
    std::vector<std::remove_const_t<std::remove_pointer_t<Element>>> values;
    if (vector == nullptr || vector->size() == 0) return values;
    const size_t bytes = vector->size() * sizeof(values[0]);
    Charge(bytes);
    values.resize(vector->size());
    std::memcpy(static_cast<void*>(values.data()), vector->Data(), bytes);
    return values;
  }

  template <typename Table, typename Convert>
  auto Tables(const flatbuffers::Vector<flatbuffers::Offset<Table>>* vector,
              const Convert& convert) {
    std::vector<std::invoke_result_t<Convert, const Table&>> values;
    if (vector == nullptr) return values;
    Charge(vector->size() * sizeof(flatbuffers::uoffset_t));
    values.reserve(vector->size());
    for (const Table* table : *vector) values.push_back(convert(*table));
    return values;
  }

  template <typename Enum>
  static Enum EnumUpTo(Enum last, int64_t code, std::string_view what) {
    if (code < 0 || code > static_cast<int64_t>(last)) {
      ThrowUnsupported("{} {} is unknown to this release of Lamina", what, code);
    }
    return static_cast<Enum>(code);
  }

 private:
  void Charge(size_t bytes) {
    if (bytes > bytes_left_) ThrowInvalid("its tables overlap");
    bytes_left_ -= bytes;
  }

  size_t bytes_left_;
};

// Writers pass at most one argument that builds something to each generated Create function: C++
// does not fix the order of arguments, and the bytes must not depend on the compiler.
template <typename Values, typename Convert>
auto WriteTables(flatbuffers::FlatBufferBuilder& builder, const Values& values,
                 const Convert& convert) {
  std::vector<decltype(convert(*values.begin()))> tables;
  tables.reserve(values.size());
  for (const auto& value : values) tables.push_back(convert(value));
  return builder.CreateVector(tables);
}

}  // namespace lamina
