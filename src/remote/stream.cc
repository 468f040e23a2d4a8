#include "remote/stream.h"

#include <array>

#include "base/error.h"
#include "platform/io/sockets.h"

namespace lamina::remote {

std::pair<Descriptor, Descriptor> MakeSocketPair() {
  auto pair = platform::MakeSocketPair();
  if (pair.error) ThrowDevice("cannot make a socket: {}", pair.error.message());
  return std::move(pair.value);
}

void WaitFor(int descriptor, Direction direction, const Patience& patience) {
  constexpr int kCheckIntervalMs = 50;
  const bool endless = patience.silence_seconds == 0 && !patience.check;
  const int interval_ms = endless ? platform::kForever : kCheckIntervalMs;
  const Stopwatch waited;
  while (true) {
    if (patience.check) patience.check();
    if (platform::WaitUntilReady(descriptor, direction, interval_ms)) return;
    if (patience.silence_seconds > 0 && waited.seconds() > patience.silence_seconds) {
      ThrowDevice("timed out: the other end {} for {} s",
                  direction == Direction::kRead ? "was silent" : "did not respond",
                  patience.silence_seconds);
    }
  }
}

Stream::Stream(Descriptor socket) : input_(std::move(socket)) {
  platform::MakeNonBlocking(input_.get());
}

Stream::Stream(Descriptor input, Descriptor output)
    : input_(std::move(input)), output_(std::move(output)) {
  platform::MakeNonBlocking(input_.get());
  platform::MakeNonBlocking(output_.get());
}

ptrdiff_t Stream::Outcome(platform::Result<size_t> attempt, ptrdiff_t if_not_ready) {
  failure_ = attempt.error;
  if (!failure_) return static_cast<ptrdiff_t>(attempt.value);
  return failure_ == std::errc::resource_unavailable_try_again ? if_not_ready : kFailed;
}

ptrdiff_t Stream::TryRead(std::span<std::byte> bytes) {
  const platform::Result<size_t> attempt = platform::ReadSome(input_.get(), bytes);
  return attempt.error == std::errc::connection_reset ? 0 : Outcome(attempt, kNeedsInput);
}

ptrdiff_t Stream::TryWrite(std::span<const std::byte> bytes) {
  // Only the agent has pipes, and it ignores SIGPIPE. A client leaves its process's signals alone.
  return Outcome(output_.is_open() ? platform::WriteSome(output_.get(), bytes)
                                   : platform::SendSome(input_.get(), bytes),
                 kNeedsRoom);
}

void Stream::Await(ptrdiff_t result) {
  if (result == kNeedsInput) return WaitFor(input_.get(), Direction::kRead, patience);
  if (result == kNeedsRoom) return WaitFor(output_descriptor(), Direction::kWrite, patience);
  if (failure_ == std::errc::broken_pipe || failure_ == std::errc::connection_reset) {
    ThrowDevice("the connection was closed");
  }
  ThrowDevice("the connection failed: {}", failure_.message());
}

size_t Stream::ReadSome(std::span<std::byte> bytes) {
  while (true) {
    const ptrdiff_t result = TryRead(bytes);
    if (result >= 0) return result;
    Await(result);
  }
}

void Stream::Read(std::span<std::byte> bytes) {
  while (!bytes.empty()) {
    const size_t count = ReadSome(bytes);
    if (count == 0) ThrowDevice("the connection was closed");
    bytes = bytes.subspan(count);
  }
}

void Stream::Write(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ptrdiff_t result = TryWrite(bytes);
    if (result >= 0) {
      bytes = bytes.subspan(result);
    } else {
      Await(result);
    }
  }
}

bool Stream::WaitUntilReadable(double seconds) {
  return HasBufferedInput() ||
         platform::WaitUntilReady(input_.get(), Direction::kRead, static_cast<int>(seconds * 1000));
}

void Stream::FinishWriting() {
  constexpr int kLingerMs = 1000;
  if (platform::EndOutput(output_descriptor())) return;
  const Stopwatch lingered;
  std::array<std::byte, 16384> ignored{};
  while (lingered.seconds() * 1000 < kLingerMs &&
         platform::WaitUntilReady(input_.get(), Direction::kRead, kLingerMs)) {
    if (Stream::TryRead(ignored) <= 0) return;
  }
}

}  // namespace lamina::remote
