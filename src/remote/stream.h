#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <span>
#include <utility>

#include "platform/io/descriptor.h"

namespace lamina::remote {

using platform::Descriptor;
using platform::Direction;

std::pair<Descriptor, Descriptor> MakeSocketPair();

class Stopwatch {
 public:
  double seconds() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

// How long to wait for the peer.
struct Patience {
  double silence_seconds = 0;  // With no byte moving. 0: for ever.
  // Called every 50 ms of waiting, and whenever bytes arrive in parts. It may throw.
  std::function<void()> check;
};

// Waits until a read or a write would go ahead, or throws a device error.
void WaitFor(int descriptor, Direction direction, const Patience& patience);

// Bytes both ways, over a socket or two pipes. All failures are device errors.
class Stream {
 public:
  explicit Stream(Descriptor socket);
  Stream(Descriptor input, Descriptor output);
  virtual ~Stream() = default;

  // Gives at least one byte, or 0 if the peer has hung up.
  size_t ReadSome(std::span<std::byte> bytes);
  void Read(std::span<std::byte> bytes);
  void Write(std::span<const std::byte> bytes);

  // Whether a read would find a byte or the end, now or within `seconds`.
  bool WaitUntilReadable(double seconds);
  int input_descriptor() const { return input_.get(); }

  // Closing a socket with unread input can destroy what was last written to it. This ends the
  // output, and gives the peer a moment to read it and hang up.
  void FinishWriting();

  Patience patience;

 protected:
  // What the attempts below give in place of a byte count.
  static constexpr ptrdiff_t kNeedsInput = -1;
  static constexpr ptrdiff_t kNeedsRoom = -2;
  static constexpr ptrdiff_t kFailed = -3;

  // These never wait.
  virtual ptrdiff_t TryRead(std::span<std::byte> bytes);
  virtual ptrdiff_t TryWrite(std::span<const std::byte> bytes);
  virtual bool HasBufferedInput() const { return false; }

  // Waits for what an attempt lacked, or throws if it failed.
  void Await(ptrdiff_t result);

 private:
  ptrdiff_t Outcome(platform::Result<size_t> attempt, ptrdiff_t if_not_ready);
  int output_descriptor() const { return output_.is_open() ? output_.get() : input_.get(); }

  Descriptor input_;
  Descriptor output_;        // Not open for a socket.
  std::error_code failure_;  // Of the last attempt.
};

}  // namespace lamina::remote
