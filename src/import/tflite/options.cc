#include "import/tflite/options.h"

#include <flatbuffers/flexbuffers.h>

namespace lamina::tflite {
namespace {

void RequireSoundOptions(bool holds) {
  if (!holds) ThrowInvalid("its options are damaged");
}

// Reads slots of a table that the schema knows only as some table, verifying each.
class SlotReader {
 public:
  SlotReader(ModelFile& file, const schema::Options* table)
      : file_(file),
        verifier_(file.NewVerifier()),
        table_(reinterpret_cast<const flatbuffers::Table*>(table)) {}

  AttributeValue Read(const Option& option, int slot) {
    field_ = flatbuffers::FieldIndexToOffset(static_cast<flatbuffers::voffset_t>(slot));
    switch (option.kind) {
      case Option::kByte:
        return int64_t{Number<uint8_t>(option.fallback)};
      case Option::kInt:
        return int64_t{Number<int32_t>(option.fallback)};
      case Option::kLong:
        return Number<int64_t>(option.fallback);
      case Option::kFloat:
        return Number<float>(option.fallback);
      case Option::kInts:
        return file_.List<int64_t>(Vector<int32_t>());
      case Option::kLongs:
        return file_.List<int64_t>(Vector<int64_t>());
      case Option::kFloats:
        return file_.List<float>(Vector<float>());
      case Option::kText:
        break;
    }
    const std::vector<char> text = file_.List<char>(Vector<char>());
    return std::string(text.begin(), text.end());
  }

 private:
  template <typename T>
  T Number(int fallback) const {
    if (table_ == nullptr) return static_cast<T>(fallback);
    RequireSoundOptions(table_->VerifyField<T>(verifier_, field_, sizeof(T)));
    return table_->GetField<T>(field_, static_cast<T>(fallback));
  }

  template <typename T>
  const flatbuffers::Vector<T>* Vector() const {
    if (table_ == nullptr) return nullptr;
    RequireSoundOptions(table_->VerifyOffset(verifier_, field_));
    const auto* list = table_->GetPointer<const flatbuffers::Vector<T>*>(field_);
    RequireSoundOptions(verifier_.VerifyVector(list));
    return list;
  }

  ModelFile& file_;
  flatbuffers::Verifier verifier_;
  const flatbuffers::Table* table_;
  flatbuffers::voffset_t field_ = 0;
};

Attributes ReadTable(ModelFile& file, const schema::Options* table, const OptionLayout& layout) {
  SlotReader reader(file, table);
  Attributes attributes;
  for (int slot = 0; slot < std::ssize(layout.options); ++slot) {
    const Option& option = layout.options[slot];
    if (!option.name.empty()) attributes.Set(option.name, reader.Read(option, slot));
  }
  return attributes;
}

Attributes ReadRawInts(std::span<const std::byte> bytes, const OptionLayout& layout) {
  Attributes attributes;
  for (const Option& option : layout.options) {
    if (option.name.empty()) break;
    int32_t value = 0;
    RequireSoundOptions(bytes.size() >= sizeof(value));
    std::memcpy(&value, bytes.data(), sizeof(value));
    bytes = bytes.subspan(sizeof(value));
    attributes.Set(option.name, int64_t{value});
  }
  return attributes;
}

// Only numbers are converted: the library would parse a string without regard to its length.
template <typename Number>
Number FlexNumber(const flexbuffers::Reference& entry, int fallback) {
  if (entry.IsNull()) return static_cast<Number>(fallback);
  RequireSoundOptions(entry.IsNumeric() || entry.IsBool());
  const double value = entry.AsDouble();
  RequireSoundOptions(std::is_floating_point_v<Number> || (value > -0x1p31 && value < 0x1p31));
  return static_cast<Number>(value);
}

Attributes ReadFlexMap(ModelFile& file, std::span<const std::byte> bytes,
                       const OptionLayout& layout) {
  constexpr size_t kSmallestBuffer = 3;
  file.CountUnfolded(std::ssize(bytes));
  const auto* first = reinterpret_cast<const uint8_t*>(bytes.data());
  const std::vector<uint8_t> aligned(first, first + bytes.size());
  RequireSoundOptions(aligned.size() >= kSmallestBuffer &&
                      aligned.size() < FLATBUFFERS_MAX_BUFFER_SIZE);
  std::vector<uint8_t> visited;
  RequireSoundOptions(flexbuffers::VerifyBuffer(aligned.data(), aligned.size(), &visited));
  const flexbuffers::Map map = flexbuffers::GetRoot(aligned).AsMap();
  Attributes attributes;
  for (const Option& option : layout.options) {
    if (option.name.empty()) break;
    const flexbuffers::Reference entry = map[std::string(option.name)];
    if (option.kind == Option::kFloat) {
      attributes.Set(option.name, FlexNumber<float>(entry, option.fallback));
    } else {
      attributes.Set(option.name, FlexNumber<int64_t>(entry, option.fallback));
    }
  }
  return attributes;
}

}  // namespace

Attributes ReadOptions(ModelFile& file, const schema::Operator& op, const OptionLayout& layout) {
  switch (layout.source) {
    case OptionLayout::kTable:
      return ReadTable(file, op.options_tag() == layout.tag ? op.options() : nullptr, layout);
    case OptionLayout::kSecondTable:
      return ReadTable(file, op.second_options_tag() == layout.tag ? op.second_options() : nullptr,
                       layout);
    case OptionLayout::kRawInts:
      return ReadRawInts(file.CustomOptions(op), layout);
    case OptionLayout::kFlexMap:
      break;
  }
  return ReadFlexMap(file, file.CustomOptions(op), layout);
}

}  // namespace lamina::tflite
