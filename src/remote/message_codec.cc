// Encodes and decodes the tables of message_fields.h. Fields past the known ones are never read.

#include <algorithm>
#include <cmath>

#include "program/format/flat_tables.h"
#include "remote/first_protocol.h"
#include "remote/frame.h"
#include "remote/message_fields.h"

namespace lamina::remote {
namespace {

using flatbuffers::Offset;
using flatbuffers::voffset_t;

template <typename T>
constexpr bool kIsScalarField = std::is_arithmetic_v<T> || std::is_enum_v<T>;

template <typename T>
using StoredScalar = std::conditional_t<std::is_enum_v<T> || std::is_same_v<T, bool>, uint8_t, T>;

// Calls `visit(member, slot)` on each field of a table.
template <typename Table, typename Visit>
void ForEachField(Table& table, const Visit& visit) {
  [[maybe_unused]] voffset_t index = 0;
  std::apply(
      [&](auto&... members) { (visit(members, flatbuffers::FieldIndexToOffset(index++)), ...); },
      FieldsOf(table));
}

template <typename Table>
bool IsAddedField(voffset_t slot) {
  return slot >= flatbuffers::FieldIndexToOffset(kFirstFieldCount<Table>);
}

class MessageEncoder {
 public:
  template <typename T>
  std::vector<std::byte> Finish(const T& message) {
    builder_.Finish(Write(message));
    const auto* bytes = reinterpret_cast<const std::byte*>(builder_.GetBufferPointer());
    return {bytes, bytes + builder_.GetSize()};
  }

 private:
  Offset<void> Write(const std::string& text) { return builder_.CreateString(text).Union(); }
  Offset<void> Write(const Shape& shape) {
    return builder_.CreateVector(shape.begin(), shape.rank()).Union();
  }

  template <typename T, size_t kSize>
  Offset<void> Write(const std::array<T, kSize>& values) {
    return builder_.CreateVector(values.data(), kSize).Union();
  }

  template <typename T>
  Offset<void> Write(const std::vector<T>& values) {
    if constexpr (kIsScalarField<T>) {
      return builder_.CreateVector(values).Union();
    } else {
      return WriteTables(builder_, values, [this](const T& value) { return Write(value); }).Union();
    }
  }

  // What a table points to must be finished before the table starts.
  template <typename Table>
  Offset<void> Write(const Table& table) {
    std::vector<std::pair<voffset_t, Offset<void>>> children;
    ForEachField(table, [&]<typename T>(const T& member, [[maybe_unused]] voffset_t slot) {
      if constexpr (!kIsScalarField<T>) children.emplace_back(slot, Write(member));
    });
    const flatbuffers::uoffset_t start = builder_.StartTable();
    for (const auto& [slot, child] : children) builder_.AddOffset(slot, child);
    ForEachField(table, [&]<typename T>(const T& member, [[maybe_unused]] voffset_t slot) {
      if constexpr (kIsScalarField<T>) {
        builder_.ForceDefaults(IsAddedField<Table>(slot));
        builder_.AddElement<StoredScalar<T>>(slot, static_cast<StoredScalar<T>>(member), 0);
      }
    });
    return {builder_.EndTable(start)};
  }

  flatbuffers::FlatBufferBuilder builder_;
};

// Verifies each part just before it reads it.
class MessageDecoder {
 public:
  explicit MessageDecoder(std::span<const std::byte> payload)
      : bytes_(reinterpret_cast<const uint8_t*>(payload.data())),
        verifier_(bytes_, payload.size(), kMaxDepth, payload.size() / kSmallestTableBytes),
        reader_(payload.size()) {}

  template <typename T>
  Message Root() {
    // Reports add these numbers up, and turn them into integers.
    plausible_only_ = std::is_same_v<T, BenchSamples> || std::is_same_v<T, ProfileSamples> ||
                      std::is_same_v<T, DecodingSamples> || std::is_same_v<T, Description>;
    const flatbuffers::uoffset_t offset = verifier_.VerifyOffset(size_t{0});
    Require(offset != 0);
    T message;
    Read(bytes_ + offset, message);
    return message;
  }

 private:
  static constexpr flatbuffers::uoffset_t kMaxDepth = 8;
  static constexpr size_t kSmallestTableBytes = 4;

  static void Require(bool holds) {
    if (!holds) ThrowInvalid("it is damaged");
  }

  template <typename T>
  T Checked(T number) const {
    const double limit = std::is_integral_v<T> ? 0x1p48 : 0x1p62;
    if (plausible_only_ && !(std::abs(static_cast<double>(number)) <= limit)) {
      ThrowInvalid("it holds a number that cannot be a measurement");
    }
    return number;
  }

  void Read(const uint8_t* place, std::string& text) {
    const auto* stored = reinterpret_cast<const flatbuffers::String*>(place);
    Require(verifier_.VerifyString(stored));
    text = reader_.String(stored);
  }

  void Read(const uint8_t* place, Shape& shape) {
    std::vector<int64_t> dims;
    Read(place, dims);
    shape = Shape(dims);
  }

  template <typename T, size_t kSize>
  void Read(const uint8_t* place, std::array<T, kSize>& values) {
    std::vector<T> list;
    Read(place, list);
    Require(list.size() == kSize);
    std::copy(list.begin(), list.end(), values.begin());
  }

  template <typename T>
  void Read(const uint8_t* place, std::vector<T>& values) {
    using Element = std::conditional_t<kIsScalarField<T>, T, flatbuffers::uoffset_t>;
    const auto* stored = reinterpret_cast<const flatbuffers::Vector<Element>*>(place);
    Require(verifier_.VerifyVector(stored));
    if constexpr (kIsScalarField<T>) {
      values = reader_.Values(stored);
      for (const T value : values) Checked(value);
    } else {
      const uint8_t* element = stored->Data();
      for (const flatbuffers::uoffset_t offset : reader_.Values(stored)) {
        Require(verifier_.VerifyOffset(element - bytes_) != 0);
        Read(element + offset, values.emplace_back());
        element += sizeof(offset);
      }
    }
  }

  template <typename Table>
  void Read(const uint8_t* place, Table& table) {
    const auto& stored = *reinterpret_cast<const flatbuffers::Table*>(place);
    Require(stored.VerifyTableStart(verifier_));
    ForEachField(table, [&](auto& member, voffset_t slot) {
      if (!IsAddedField<Table>(slot) || stored.CheckField(slot)) ReadField(stored, slot, member);
    });
    verifier_.EndTable();
  }

  template <typename T>
  void ReadField(const flatbuffers::Table& table, voffset_t slot, T& member) {
    if constexpr (kIsScalarField<T>) {
      using Stored = StoredScalar<T>;
      Require(table.VerifyField<Stored>(verifier_, slot, sizeof(Stored)));
      const Stored value = Checked(table.GetField<Stored>(slot, 0));
      if constexpr (std::is_enum_v<T>) {
        const bool is_known = value <= static_cast<Stored>(LastOf(T{}));
        Require(is_known || kIsOpenEnum<T>);
        if (!is_known) return;
      }
      member = static_cast<T>(value);
    } else {
      Require(table.VerifyOffset(verifier_, slot));
      if (const auto* place = table.GetPointer<const uint8_t*>(slot)) Read(place, member);
    }
  }

  const uint8_t* bytes_;
  flatbuffers::Verifier verifier_;
  TableReader reader_;
  bool plausible_only_ = false;
};

template <typename... Types>
constexpr auto DecodersFor(std::type_identity<std::variant<Types...>> /*message*/) {
  return std::array{&MessageDecoder::Root<Types>...};
}

}  // namespace

Frame Encode(const Message& message) {
  return {static_cast<uint32_t>(message.index()),
          std::visit([](const auto& held) { return MessageEncoder().Finish(held); }, message)};
}

Message Decode(const Frame& frame) {
  static constexpr auto kDecoders = DecodersFor(std::type_identity<Message>());
  if (frame.type >= kDecoders.size()) ThrowUnexpectedFrame(frame);
  try {
    return (MessageDecoder(frame.payload).*kDecoders[frame.type])();
  } catch (const Error& error) {
    ThrowDevice("received a message that cannot be read: {}", error.what());
  }
}

}  // namespace lamina::remote
