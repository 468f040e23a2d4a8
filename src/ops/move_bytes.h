#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

namespace lamina {

// memmove, without the cost of a call where it moves one element.
inline void MoveBytes(const std::byte* from, std::byte* to, int64_t size) {
  if (size == 4) {
    std::memmove(to, from, 4);
  } else if (size == 8) {
    std::memmove(to, from, 8);
  } else if (size == 1) {
    *to = *from;
  } else if (size > 0) {
    std::memmove(to, from, size);
  }
}

}  // namespace lamina
