#include "fuzzing.h"
#include "session/npy.h"

void Fuzz(std::string_view input) {
  const lamina::Tensor tensor = lamina::ParseNpy(lamina::CopyBytes(input));
  // Reading every byte shows that they all exist.
  lamina::Tensor::Copy(tensor.dtype(), tensor.shape(), tensor.data());
}
