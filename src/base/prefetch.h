#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

// Asks for memory that will be read soon. No address need be valid.
namespace lamina {

inline constexpr int64_t kCacheLineBytes = 64;

inline void PrefetchBytes(const void* start, size_t size) {
  const auto first = reinterpret_cast<uintptr_t>(start);
  for (uintptr_t line = first - first % kCacheLineBytes; line < first + size;
       line += kCacheLineBytes) {
    __builtin_prefetch(reinterpret_cast<const void*>(line));  // NOLINT(performance-no-int-to-ptr)
  }
}

template <typename Object>
void PrefetchObject(const Object* object) {
  PrefetchBytes(object,
                sizeof(Object));  // NOLINT(bugprone-sizeof-expression): it may be a pointer.
}

template <typename Element>
void PrefetchElements(const std::vector<Element>& elements) {
  PrefetchBytes(elements.data(), elements.size() * sizeof(Element));
}

}  // namespace lamina
