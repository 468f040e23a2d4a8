#pragma once

#include <memory>
#include <optional>

#include "base/function_ref.h"
#include "remote/frame.h"
#include "remote/stream.h"

namespace lamina::remote {

// Frames over a stream.
class Channel {
 public:
  Channel(std::unique_ptr<Stream> stream, uint32_t message_limit)
      : stream_(std::move(stream)), message_limit_(message_limit) {}

  Stream& stream() { return *stream_; }

  void Send(const Message& message) { Forward(Encode(message)); }
  void Forward(const Frame& frame) { SendFrame(frame.type, frame.payload); }
  void SendData(std::span<const std::byte> bytes);
  void SendElements(const TensorView& dense);

  Frame Receive();
  // Gives nothing if the peer hangs up between two frames.
  std::optional<Frame> ReceiveUnlessClosed();

 private:
  void SendFrame(uint32_t type, std::span<const std::byte> payload);

  std::unique_ptr<Stream> stream_;
  uint32_t message_limit_;
  std::vector<std::byte> outgoing_;
};

using FrameSource = FunctionRef<Frame()>;

// Takes data frames that add up to exactly `size` bytes.
void ReceiveData(FrameSource next, int64_t size, FunctionRef<void(const Frame&)> consume);

// New tensors, with their elements still to be received.
std::vector<Tensor> AllocateTensors(const std::vector<TensorHeader>& headers);
void ReceiveElements(FrameSource next, std::vector<Tensor>& tensors);

}  // namespace lamina::remote
