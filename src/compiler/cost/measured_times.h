#pragma once

#include <map>
#include <optional>
#include <string>

#include "kernels/variant.h"

namespace lamina {

// Equal for operations with the same operator, attributes, types and shapes.
std::string SignatureOf(const Operation& op);

// Kernel times from one machine and thread count. A time holds for every operation with the same
// signature, so repeated layers and other models share it.
class MeasuredTimes {
 public:
  // `ns` is one core's time, as estimates are: the elapsed time multiplied by the threads.
  void Record(const Operation& op, const KernelChoice& choice, double ns);

  struct Entry {
    KernelChoice choice;
    double ns = 0;
  };
  // In the order of their first recording.
  std::span<const Entry> Find(const Operation& op) const;

 private:
  std::map<std::string, std::vector<Entry>> entries_;  // By the operation's signature.
};

}  // namespace lamina
