#include "platform/denormals.h"

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace lamina::platform {
namespace {

#if defined(__x86_64__)
constexpr uint64_t kFlushBits = 0x8040;  // MXCSR's flush-to-zero and denormals-are-zero.
uint64_t ReadFloatMode() { return _mm_getcsr(); }
void WriteFloatMode(uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }
#elif defined(__aarch64__)
constexpr uint64_t kFlushBits = 1 << 24;  // FPCR's FZ.
uint64_t ReadFloatMode() {
  uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
void WriteFloatMode(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#else
constexpr uint64_t kFlushBits = 0;
uint64_t ReadFloatMode() { return 0; }
void WriteFloatMode(uint64_t /*mode*/) {}
#endif

}  // namespace

FlushDenormals::FlushDenormals(bool flush)
    : saved_mode_(ReadFloatMode()), flush_((saved_mode_ & kFlushBits) != 0) {
  Write(flush);
}

bool FlushDenormals::IsActive() { return (ReadFloatMode() & kFlushBits) != 0; }

void FlushDenormals::Write(bool flush) {
  WriteFloatMode(flush ? saved_mode_ | kFlushBits : saved_mode_ & ~kFlushBits);
  flush_ = flush;
}

FlushDenormals::~FlushDenormals() { WriteFloatMode(saved_mode_); }

}  // namespace lamina::platform
