#pragma once

#include <cmath>
#include <vector>

#include "kernels/opencl/queue.h"

namespace lamina {

// A word of all ones is NaN as float32, and as two float16s.
inline void FillWithNan(opencl::Image& image) {
  const std::vector<uint32_t> texels(image.width() * image.height() * 4, ~0U);
  image.Write(image.width(), image.height(), texels.data());
}

// The largest error as a share of the largest expected value, or infinity if `actual` has a NaN.
inline double RelativeError(const TensorView& actual, const TensorView& expected) {
  double error = 0;
  double largest = 1e-3;
  for (int64_t index = 0, count = expected.count(); index < count; ++index) {
    const double got = actual.as<float>()[index];
    const double wanted = expected.as<float>()[index];
    if (std::isnan(got)) return INFINITY;
    error = std::fmax(error, std::fabs(got - wanted));
    largest = std::fmax(largest, std::fabs(wanted));
  }
  return error / largest;
}

}  // namespace lamina
