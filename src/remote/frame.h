#pragma once

#include <array>
#include <span>
#include <vector>

#include "remote/protocol.h"

namespace lamina::remote {

// Tensors and programs are cut into pieces of this size, so nothing holds a second copy of one.
inline constexpr uint32_t kMaxDataFrameBytes = 256 << 10;
inline constexpr uint32_t kMaxRequestBytes = 1 << 20;
inline constexpr uint32_t kMaxReplyBytes = 256 << 20;  // The samples of a very large profile.

inline constexpr uint32_t kDataFrame = 0xFFFFFFFF;

// Little-endian. The payload follows: a FlatBuffers table, or raw bytes in a data frame.
struct FrameHeader {
  static constexpr std::array<char, 4> kMagic = {'L', 'M', 'N', 'A'};

  std::array<char, 4> magic = kMagic;
  uint32_t type = kDataFrame;
  uint32_t payload_bytes = 0;
};

// Throws unless it starts a frame whose message is at most `limit` bytes.
void CheckFrameHeader(const FrameHeader& header, uint32_t limit);

template <typename T, size_t kIndex = 0>
constexpr uint32_t FrameTypeOf() {
  if constexpr (std::is_same_v<T, std::variant_alternative_t<kIndex, Message>>) {
    return kIndex;
  } else {
    return FrameTypeOf<T, kIndex + 1>();
  }
}

struct Frame {
  uint32_t type = kDataFrame;
  std::vector<std::byte> payload;

  bool is_data() const { return type == kDataFrame; }
  // A message that a later release added.
  bool is_unknown() const { return !is_data() && type >= std::variant_size_v<Message>; }
  template <typename T>
  bool holds() const {
    return type == FrameTypeOf<T>();
  }
};

Frame Encode(const Message& message);
// Throws a device error if the frame holds no well-formed message.
Message Decode(const Frame& frame);

[[noreturn]] void ThrowUnexpectedFrame(const Frame& frame);

template <typename T>
T DecodeAs(const Frame& frame) {
  if (!frame.holds<T>()) ThrowUnexpectedFrame(frame);
  return std::get<T>(Decode(frame));
}

// The messages in a recording of one side of a connection, without the data frames.
std::vector<Message> DecodeFrames(std::span<const std::byte> bytes);

}  // namespace lamina::remote
