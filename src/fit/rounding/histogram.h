#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "ops/forms/quantized.h"

namespace lamina::fit {

// Counts floats by their leading bits. The bins are then equally narrow at every magnitude, so one
// pass is enough and needs no range beforehand.
class Histogram {
 public:
  Histogram();

  void Add(std::span<const float> values);

  // The uint8 quantiser with the least squared error on the finite values.
  Quantizer BestQuantizer() const;

 private:
  std::vector<int64_t> counts_;
};

}  // namespace lamina::fit
