#include "platform/io/descriptor.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <array>

namespace lamina::platform {
namespace {

template <typename Transfer>
Result<size_t> RetryIfInterrupted(const Transfer& transfer) {
  while (true) {
    const ssize_t count = transfer();
    if (count >= 0) return {static_cast<size_t>(count)};
    if (errno != EINTR) return {0, LastError()};
  }
}

}  // namespace

std::error_code Descriptor::Close() {
  return is_open() ? ErrorUnlessZero(close(std::exchange(number_, -1))) : std::error_code();
}

Result<Descriptor> Opened(int returned) {
  if (returned < 0) return {Descriptor(), LastError()};
  return {Descriptor(returned)};
}

void MakeNonBlocking(int descriptor) {
  fcntl(descriptor, F_SETFL, fcntl(descriptor, F_GETFL) | O_NONBLOCK);
}

Result<size_t> ReadSome(int descriptor, std::span<std::byte> bytes) {
  return RetryIfInterrupted([&] { return read(descriptor, bytes.data(), bytes.size()); });
}

Result<size_t> WriteSome(int descriptor, std::span<const std::byte> bytes) {
  return RetryIfInterrupted([&] { return write(descriptor, bytes.data(), bytes.size()); });
}

Result<std::string> ReadToEnd(const Descriptor& descriptor, size_t most_bytes) {
  std::string contents;
  std::array<char, 16384> block{};
  while (contents.size() <= most_bytes) {
    const auto [count, error] =
        ReadSome(descriptor.get(), std::as_writable_bytes(std::span(block)));
    if (count == 0) return {std::move(contents), error};
    contents.append(block.data(), count);
  }
  return {"", std::make_error_code(std::errc::file_too_large)};
}

std::error_code WriteAll(int descriptor, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const auto [count, error] = WriteSome(descriptor, bytes);
    if (error == std::errc::resource_unavailable_try_again) {
      WaitUntilReady(descriptor, Direction::kWrite, kForever);
    } else if (error) {
      return error;
    }
    bytes = bytes.subspan(count);
  }
  return {};
}

bool WaitUntilReady(int descriptor, Direction direction, int milliseconds) {
  pollfd request{descriptor, static_cast<short>(direction == Direction::kRead ? POLLIN : POLLOUT)};
  return poll(&request, 1, milliseconds) > 0;
}

bool WaitForInputOnEither(int descriptor, int other, int milliseconds) {
  std::array<pollfd, 2> requests = {{{descriptor, POLLIN}, {other, POLLIN}}};
  poll(requests.data(), requests.size(), milliseconds);
  return requests[0].revents != 0;
}

}  // namespace lamina::platform
