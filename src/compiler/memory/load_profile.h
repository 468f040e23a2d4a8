#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace lamina {

// The bytes alive at each call, with changes to a range and the peak both in logarithmic time.
class LoadProfile {
 public:
  explicit LoadProfile(int32_t calls);

  void Add(int32_t begin, int32_t end, int64_t bytes);  // On calls [begin, end).
  int64_t peak() const { return highest_[1]; }

 private:
  size_t leaves_;
  std::vector<int64_t> added_;    // To all of a node's calls.
  std::vector<int64_t> highest_;  // Among them, leaving out what was added further up.
};

}  // namespace lamina
