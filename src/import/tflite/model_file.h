#pragma once

#include <cstring>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/file.h"
#include "tflite_generated.h"

namespace lamina::tflite {

// A .tflite file whose tables have been verified. The indices in them have not: At does that.
class ModelFile {
 public:
  explicit ModelFile(SharedBytes file);

  const schema::Model& model() const { return *model_; }
  const SharedBytes& file() const { return file_; }
  // For tables whose fields the schema does not list.
  flatbuffers::Verifier NewVerifier() const;

  const schema::Subgraph& Subgraph(int64_t index) const;
  // As LiteRT spells it: "CONV_2D", or a custom operator's own name.
  std::string OperatorName(const schema::Operator& op);
  bool IsCustom(const schema::Operator& op) const;
  std::span<const std::byte> BufferOf(const schema::Tensor& tensor) const;
  std::span<const std::byte> CustomOptions(const schema::Operator& op) const;

  // Tables may share their lists, and sparse tensors grow. So all that is copied out of the file is
  // counted against one limit. The next two do that themselves.
  void CountUnfolded(int64_t bytes);
  std::string Text(const flatbuffers::String* text);
  template <typename To, typename From>
  std::vector<To> List(const flatbuffers::Vector<From>* list) {
    if (list == nullptr) return {};
    CountUnfolded(int64_t{list->size()} * int64_t{sizeof(To)});
    std::vector<To> copy(list->size());
    for (size_t index = 0; index < copy.size(); ++index) {
      From entry;  // Old converters did not align lists of 64-bit numbers.
      std::memcpy(&entry, list->Data() + index * sizeof(From), sizeof(From));
      copy[index] = entry;
    }
    return copy;
  }

 private:
  std::span<const std::byte> Range(uint64_t offset, uint64_t size) const;
  const schema::OperatorCode& CodeOf(const schema::Operator& op) const;

  SharedBytes file_;
  const schema::Model* model_ = nullptr;
  int64_t unfolded_bytes_ = 0;
};

template <typename Entry>
int64_t SizeOf(const flatbuffers::Vector<Entry>* list) {
  return list != nullptr ? list->size() : 0;
}

template <typename Table>
const Table& At(const flatbuffers::Vector<flatbuffers::Offset<Table>>* list, int64_t index,
                std::string_view what) {
  if (index < 0 || index >= SizeOf(list)) {
    ThrowInvalid("the file is damaged: it refers to {} {}, and has {}", what, index, SizeOf(list));
  }
  return *list->Get(static_cast<flatbuffers::uoffset_t>(index));
}

}  // namespace lamina::tflite
