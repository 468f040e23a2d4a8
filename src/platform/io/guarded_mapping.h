#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "platform/io/descriptor.h"

namespace lamina::platform {

// A read-only mapping of a file that survives the file being cut short or becoming unreadable.
// A read that would raise SIGBUS turns the whole mapping into zeros instead. The first one made
// installs a handler for that signal, which passes any other fault to the handler before it.
class GuardedMapping {
 public:
  struct Range;

  static Result<std::shared_ptr<const GuardedMapping>> Map(const Descriptor& file, size_t size);
  ~GuardedMapping();
  GuardedMapping(const GuardedMapping&) = delete;
  GuardedMapping& operator=(const GuardedMapping&) = delete;

  std::span<const std::byte> bytes() const { return bytes_; }
  bool has_faulted() const;

  // Stops the pages from counting as this process's memory, until they are read again.
  void Evict() const;

 private:
  explicit GuardedMapping(std::span<std::byte> bytes);

  std::span<std::byte> bytes_;
  Range* range_;
};

// Evicts just these bytes, if they lie in such a mapping. Any other memory is left alone.
void EvictIfMapped(std::span<const std::byte> bytes);

}  // namespace lamina::platform
