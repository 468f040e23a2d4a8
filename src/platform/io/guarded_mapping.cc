#include "platform/io/guarded_mapping.h"

#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdint>
#include <mutex>

namespace lamina::platform {

// The handler can take no lock, so these form a list whose entries are reused but never freed.
struct GuardedMapping::Range {
  std::atomic<bool> taken = true;
  std::atomic<std::byte*> begin = nullptr;  // Set last and cleared first.
  std::atomic<size_t> size = 0;
  std::atomic<bool> faulted = false;
  Range* next = nullptr;
};

namespace {

using GuardedRange = GuardedMapping::Range;

std::atomic<GuardedRange*> guarded_ranges = nullptr;
struct sigaction earlier_bus_action {};

GuardedRange* GuardedRangeAt(const void* address) {
  for (GuardedRange* range = guarded_ranges; range != nullptr; range = range->next) {
    const std::byte* begin = range->begin;
    const uintptr_t offset =
        reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(begin);
    if (begin != nullptr && offset < range->size) return range;
  }
  return nullptr;
}

bool ReplaceByZeros(const void* address) {
  GuardedRange* range = GuardedRangeAt(address);
  if (range == nullptr) return false;
  range->faulted = true;
  std::byte* begin = range->begin;
  return mmap(begin, range->size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) ==
         begin;
}

void OnBusError(int signal, siginfo_t* info, void* context) {
  const bool is_fault = info->si_code > 0;  // Rather than sent by a process.
  if (is_fault && ReplaceByZeros(info->si_addr)) return;
  const struct sigaction& earlier = earlier_bus_action;
  if ((earlier.sa_flags & SA_SIGINFO) != 0) {
    earlier.sa_sigaction(signal, info, context);
  } else if (earlier.sa_handler != SIG_DFL && earlier.sa_handler != SIG_IGN) {
    earlier.sa_handler(signal);
  } else if (is_fault || earlier.sa_handler == SIG_DFL) {
    std::signal(signal, SIG_DFL);
    raise(signal);
  }
}

void HandleBusErrors() {
  struct sigaction action {};
  action.sa_sigaction = OnBusError;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  sigaction(SIGBUS, &action, &earlier_bus_action);
}

GuardedRange* TakeGuardedRange() {
  for (GuardedRange* range = guarded_ranges; range != nullptr; range = range->next) {
    if (!range->taken.exchange(true)) return range;
  }
  auto* range = new GuardedRange{.next = guarded_ranges};
  while (!guarded_ranges.compare_exchange_weak(range->next, range)) continue;
  return range;
}

}  // namespace

Result<std::shared_ptr<const GuardedMapping>> GuardedMapping::Map(const Descriptor& file,
                                                                  size_t size) {
  static std::once_flag handled;
  std::call_once(handled, HandleBusErrors);
  void* address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (address == MAP_FAILED) return {nullptr, LastError()};
  return {std::shared_ptr<const GuardedMapping>(
      new GuardedMapping({static_cast<std::byte*>(address), size}))};
}

GuardedMapping::GuardedMapping(std::span<std::byte> bytes)
    : bytes_(bytes), range_(TakeGuardedRange()) {
  range_->faulted = false;
  range_->size = bytes.size();
  range_->begin = bytes.data();
}

GuardedMapping::~GuardedMapping() {
  range_->begin = nullptr;
  munmap(bytes_.data(), bytes_.size());
  range_->taken = false;
}

bool GuardedMapping::has_faulted() const { return range_->faulted; }

void GuardedMapping::Evict() const { EvictIfMapped(bytes_); }

void EvictIfMapped(std::span<const std::byte> bytes) {
  if (GuardedRangeAt(bytes.data()) == nullptr) return;
  const size_t into_page = reinterpret_cast<uintptr_t>(bytes.data()) % sysconf(_SC_PAGESIZE);
  madvise(const_cast<std::byte*>(bytes.data() - into_page), into_page + bytes.size(),
          MADV_DONTNEED);
}

}  // namespace lamina::platform
