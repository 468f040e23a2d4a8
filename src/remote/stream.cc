#include "remote/stream.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "base/error.h"

namespace lamina::remote {
namespace {

bool PollOnce(int descriptor, short events, int milliseconds) {
  pollfd request{descriptor, events, 0};
  return poll(&request, 1, milliseconds) > 0;
}

void MakeNonBlocking(const Descriptor& descriptor) {
  fcntl(descriptor.get(), F_SETFL, fcntl(descriptor.get(), F_GETFL) | O_NONBLOCK);
}

bool ShouldTryAgain() { return errno == EAGAIN || errno == EINTR; }

}  // namespace

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

std::pair<Descriptor, Descriptor> MakeSocketPair() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    ThrowDevice("cannot make a socket: {}", SystemErrorText());
  }
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

void WaitFor(int descriptor, short events, const Patience& patience) {
  constexpr int kCheckIntervalMs = 50;
  const bool endless = patience.silence_seconds == 0 && !patience.check;
  const Stopwatch waited;
  while (true) {
    if (patience.check) patience.check();
    if (PollOnce(descriptor, events, endless ? -1 : kCheckIntervalMs)) return;
    if (patience.silence_seconds > 0 && waited.seconds() > patience.silence_seconds) {
      ThrowDevice("timed out: the other end {} for {} s",
                  events == POLLIN ? "was silent" : "did not respond", patience.silence_seconds);
    }
  }
}

Stream::Stream(Descriptor socket) : input_(std::move(socket)) { MakeNonBlocking(input_); }

Stream::Stream(Descriptor input, Descriptor output)
    : input_(std::move(input)), output_(std::move(output)) {
  MakeNonBlocking(input_);
  MakeNonBlocking(output_);
}

ptrdiff_t Stream::TryRead(std::span<std::byte> bytes) {
  const ssize_t count = read(input_.get(), bytes.data(), bytes.size());
  if (count >= 0) return count;
  if (errno == ECONNRESET) return 0;
  return ShouldTryAgain() ? kNeedsInput : kFailed;
}

ptrdiff_t Stream::TryWrite(std::span<const std::byte> bytes) {
  // Only the agent has pipes, and it ignores SIGPIPE. A client leaves its process's signals alone.
  const ssize_t count = output_.is_open()
                            ? write(output_.get(), bytes.data(), bytes.size())
                            : send(input_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
  if (count >= 0) return count;
  return ShouldTryAgain() ? kNeedsRoom : kFailed;
}

void Stream::Await(ptrdiff_t result) {
  if (result == kNeedsInput) return WaitFor(input_.get(), POLLIN, patience);
  if (result == kNeedsRoom) return WaitFor(output_descriptor(), POLLOUT, patience);
  if (errno == EPIPE || errno == ECONNRESET) ThrowDevice("the connection was closed");
  ThrowDevice("the connection failed: {}", SystemErrorText());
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
  return HasBufferedInput() || PollOnce(input_.get(), POLLIN, static_cast<int>(seconds * 1000));
}

void Stream::FinishWriting() {
  constexpr int kLingerMs = 1000;
  if (shutdown(output_descriptor(), SHUT_WR) != 0) return;
  const Stopwatch lingered;
  std::array<std::byte, 16384> ignored{};
  while (lingered.seconds() * 1000 < kLingerMs && PollOnce(input_.get(), POLLIN, kLingerMs)) {
    if (Stream::TryRead(ignored) <= 0) return;
  }
}

}  // namespace lamina::remote
