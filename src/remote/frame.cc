#include "remote/frame.h"

#include <cstring>
#include <utility>

namespace lamina::remote {

void CheckFrameHeader(const FrameHeader& header, uint32_t limit) {
  if (header.magic != FrameHeader::kMagic) {
    ThrowDevice("received bytes that are not Lamina's protocol");
  }
  if (header.type == kDataFrame) limit = kMaxDataFrameBytes;
  if (header.payload_bytes > limit) {
    ThrowDevice("received a frame of {}, and the limit is {}", FormatBytes(header.payload_bytes),
                FormatBytes(limit));
  }
}

void ThrowUnexpectedFrame(const Frame& frame) {
  if (frame.is_data()) ThrowDevice("received data that nothing had announced");
  ThrowDevice("received a message of type {}, which has no place here", frame.type);
}

std::vector<Message> DecodeFrames(std::span<const std::byte> bytes) {
  const auto take = [&bytes](size_t size) {
    if (size > bytes.size()) ThrowDevice("the last frame is cut short");
    return std::exchange(bytes, bytes.subspan(size)).first(size);
  };
  std::vector<Message> messages;
  while (!bytes.empty()) {
    FrameHeader header;
    std::memcpy(&header, take(sizeof(header)).data(), sizeof(header));
    CheckFrameHeader(header, kMaxReplyBytes);
    const std::span<const std::byte> payload = take(header.payload_bytes);
    const Frame frame{header.type, {payload.begin(), payload.end()}};
    if (!frame.is_data()) messages.push_back(Decode(frame));
  }
  return messages;
}

}  // namespace lamina::remote
