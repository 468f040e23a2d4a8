#include "compiler/memory/load_profile.h"

#include <algorithm>
#include <bit>

#include "base/checked.h"

namespace lamina {

LoadProfile::LoadProfile(int32_t calls)
    : leaves_(std::bit_ceil(static_cast<size_t>(calls))),
      added_(2 * leaves_),
      highest_(2 * leaves_) {}

void LoadProfile::Add(int32_t begin, int32_t end, int64_t bytes) {
  if (begin >= end) return;
  const auto add_to = [&](size_t node) {
    added_[node] = CheckedAdd(added_[node], bytes);
    highest_[node] = CheckedAdd(highest_[node], bytes);
  };
  for (size_t left = leaves_ + begin, right = leaves_ + end; left < right; left /= 2, right /= 2) {
    if (left % 2 == 1) add_to(left++);
    if (right % 2 == 1) add_to(--right);
  }
  for (const size_t edge : {leaves_ + begin, leaves_ + end - 1}) {
    for (size_t node = edge / 2; node >= 1; node /= 2) {
      highest_[node] =
          CheckedAdd(std::max(highest_[2 * node], highest_[2 * node + 1]), added_[node]);
    }
  }
}

}  // namespace lamina
