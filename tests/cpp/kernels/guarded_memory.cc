#include "kernels/guarded_memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <vector>

#include "base/error.h"

namespace lamina {
namespace {

constexpr int64_t kRegionBytes = int64_t{64} << 20;
constexpr int64_t kGuardBytes = int64_t{1} << 20;
constexpr int64_t kMarginBytes = 512;

// Regions are reused, since mapping one costs more than most test cases.
std::vector<std::byte*> free_regions;
std::string fault_description;
struct sigaction earlier_fault_action;

std::byte* TakeRegion() {
  if (!free_regions.empty()) {
    std::byte* region = free_regions.back();
    free_regions.pop_back();
    return region;
  }
  void* mapping = mmap(nullptr, kRegionBytes + 2 * kGuardBytes, PROT_NONE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapping == MAP_FAILED) ThrowOverLimit("cannot map test memory: {}", SystemErrorText());
  std::byte* region = static_cast<std::byte*>(mapping) + kGuardBytes;
  if (mprotect(region, kRegionBytes, PROT_READ | PROT_WRITE) != 0) {
    ThrowOverLimit("cannot open test memory: {}", SystemErrorText());
  }
  return region;
}

// The access is then tried again, and ends the process in the usual way.
void ReportFault(int /*signal*/) {
  [[maybe_unused]] const ssize_t written =
      write(STDERR_FILENO, fault_description.data(), fault_description.size());
  sigaction(SIGSEGV, &earlier_fault_action, nullptr);
}

}  // namespace

bool IsPoison(const std::byte* bytes, int64_t size) {
  return std::all_of(bytes, bytes + size, [](std::byte value) { return value == kPoisonByte; });
}

GuardedMemory::GuardedMemory(int64_t size, Guard guard) : size_(size) {
  if (size + kMarginBytes > kRegionBytes) ThrowOverLimit("a test operand has {} bytes", size);
  region_ = TakeRegion();
  data_ = guard == Guard::kBefore ? region_ : region_ + kRegionBytes - size;
  margin_ = guard == Guard::kBefore ? data_ + size : data_ - kMarginBytes;
  std::fill_n(std::min(data_, margin_), size + kMarginBytes, kPoisonByte);
}

GuardedMemory::~GuardedMemory() { free_regions.push_back(region_); }

bool GuardedMemory::MarginIsIntact() const { return IsPoison(margin_, kMarginBytes); }

void GuardedMemory::DescribeFaults(const std::string& description) {
  if (fault_description.empty()) {
    struct sigaction action = {};
    action.sa_handler = ReportFault;
    sigaction(SIGSEGV, &action, &earlier_fault_action);
  }
  fault_description = "stray access; the last kernel run was " + description + "\n";
}

}  // namespace lamina
