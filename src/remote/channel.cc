#include "remote/channel.h"

#include <algorithm>
#include <cstring>

namespace lamina::remote {

// In one write, so that a small message is one packet and one TLS record.
void Channel::SendFrame(uint32_t type, std::span<const std::byte> payload) {
  if (payload.size() > kMaxReplyBytes) {
    ThrowOverLimit("a message of {} is too large to send", FormatBytes(std::ssize(payload)));
  }
  const FrameHeader header{.type = type, .payload_bytes = static_cast<uint32_t>(payload.size())};
  outgoing_.resize(sizeof(header));
  std::memcpy(outgoing_.data(), &header, sizeof(header));
  outgoing_.insert(outgoing_.end(), payload.begin(), payload.end());
  stream_->Write(outgoing_);
}

void Channel::SendData(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const size_t size = std::min<size_t>(bytes.size(), kMaxDataFrameBytes);
    SendFrame(kDataFrame, bytes.first(size));
    bytes = bytes.subspan(size);
  }
}

void Channel::SendElements(const TensorView& dense) {
  SendData({dense.as<const std::byte>(), static_cast<size_t>(dense.size_bytes())});
}

std::optional<Frame> Channel::ReceiveUnlessClosed() {
  FrameHeader header;
  const std::span<std::byte> bytes = std::as_writable_bytes(std::span(&header, 1));
  const size_t count = stream_->ReadSome(bytes);
  if (count == 0) return std::nullopt;
  // What has come so far is enough to turn garbage away, even if no more follows.
  CheckFrameHeader({header.magic}, message_limit_);
  stream_->Read(bytes.subspan(count));
  CheckFrameHeader(header, message_limit_);
  Frame frame{header.type};
  // Memory is taken as the bytes arrive, not on the header's word.
  while (frame.payload.size() < header.payload_bytes) {
    const size_t received = frame.payload.size();
    frame.payload.resize(std::min<size_t>(received + kMaxDataFrameBytes, header.payload_bytes));
    stream_->Read(std::span(frame.payload).subspan(received));
  }
  return frame;
}

Frame Channel::Receive() {
  std::optional<Frame> frame = ReceiveUnlessClosed();
  if (!frame) ThrowDevice("the connection was closed");
  return std::move(*frame);
}

void ReceiveData(FrameSource next, int64_t size, FunctionRef<void(const Frame&)> consume) {
  while (size > 0) {
    const Frame frame = next();
    if (!frame.is_data() || frame.payload.empty() || std::ssize(frame.payload) > size) {
      ThrowUnexpectedFrame(frame);
    }
    consume(frame);
    size -= std::ssize(frame.payload);
  }
}

std::vector<Tensor> AllocateTensors(const std::vector<TensorHeader>& headers) {
  std::vector<Tensor> tensors;
  tensors.reserve(headers.size());
  for (const TensorHeader& header : headers) {
    const TensorView view = ViewOf(header);
    tensors.push_back(Tensor::Uninitialized(view.dtype, view.shape));
  }
  return tensors;
}

void ReceiveElements(FrameSource next, std::vector<Tensor>& tensors) {
  for (Tensor& tensor : tensors) {
    auto* place = static_cast<std::byte*>(tensor.data());
    ReceiveData(next, tensor.size_bytes(), [&](const Frame& frame) {
      place = std::copy(frame.payload.begin(), frame.payload.end(), place);
    });
    if (tensor.dtype() != DType::kBool) continue;
    for (uint8_t& element : tensor.values<uint8_t>()) element = element != 0 ? 1 : 0;
  }
}

}  // namespace lamina::remote
