#pragma once

#include <optional>
#include <string>
#include <vector>

#include "program/program.h"

namespace lamina {

// By tensor, how to read it as real numbers: what the compiler recorded, or else what a
// QuantizeLinear or DequantizeLinear beside it says. Only per-tensor scales are found.
std::vector<std::optional<Quantization>> FindQuantizations(const ProgramDef& program);

bool IsQuantizedModel(const ProgramDef& program);

// `name` without the suffix that quantisation tools add to a float tensor's name.
std::string WithoutQuantizerSuffix(std::string name);

// A tensor in the ONNX layout, and how to read it.
struct RealTensor {
  Tensor tensor;
  std::optional<Quantization> quantization;

  double At(int64_t index) const {
    const double stored = LoadAsDouble(tensor.dtype(), tensor.data(), index);
    return quantization ? (stored - quantization->zero_point) * quantization->scale : stored;
  }
};

}  // namespace lamina
