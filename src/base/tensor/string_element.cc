#include "base/tensor/string_element.h"

#include "base/error.h"

namespace lamina {

void StringElement::Append(std::string_view more) {
  if (more.size() > kMaxBytes - size_) {
    ThrowOverLimit("a string has {} bytes, and a tensor's strings may have at most {}",
                   size_ + more.size(), kMaxBytes);
  }
  size_ += more.copy(bytes_.data() + size_, more.size());
}

}  // namespace lamina
