#include "kernels/opencl/texels.h"

#include <algorithm>

namespace lamina::opencl {
namespace {

void Convert(float from, float& to) { to = from; }
void Convert(float from, Float16& to) { to = ToFloat16(from); }
void Convert(Float16 from, float& to) { to = ToFloat(from); }

}  // namespace

PixelGrid PixelGrid::Of(const Shape& shape) {
  PixelGrid grid;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const int64_t dim = IsKnown(shape[axis]) ? shape[axis] : 1;
    if (axis == shape.rank() - 1) {
      grid.channels = dim;
    } else if (axis == 2) {
      grid.columns = dim;
    } else {
      grid.rows = CheckedMul(grid.rows, dim);
    }
  }
  return grid;
}

Shape BlockedWeights(const Shape& weights) {
  return {CeilDiv(weights[0], kLanes), DimProduct(weights, 2, weights.rank()), weights[1], kLanes};
}

void PackActivation(const TensorView& tensor, DType storage, void* texels) {
  const PixelGrid grid = PixelGrid::Of(tensor.shape);
  DispatchAmong<float, Float16>(storage, [&]<typename Stored>(Stored) {
    const float* source = tensor.as<float>();
    auto* target = static_cast<Stored*>(texels);
    for (int64_t pixel = 0; pixel < grid.pixels(); ++pixel) {
      for (int64_t lane = 0; lane < grid.texels() * kLanes; ++lane) {
        Convert(lane < grid.channels ? *source++ : 0.0F, *target++);
      }
    }
  });
}

void UnpackActivation(const void* texels, DType storage, const TensorView& tensor) {
  const PixelGrid grid = PixelGrid::Of(tensor.shape);
  DispatchAmong<float, Float16>(storage, [&]<typename Stored>(Stored) {
    float* target = tensor.as<float>();
    for (int64_t pixel = 0; pixel < grid.pixels(); ++pixel) {
      const Stored* source = static_cast<const Stored*>(texels) + pixel * grid.texels() * kLanes;
      for (int64_t channel = 0; channel < grid.channels; ++channel)
        Convert(source[channel], *target++);
    }
  });
}

void PackWeights(const TensorView& weights, DType storage, void* texels) {
  const Shape blocked = BlockedWeights(weights.shape);
  const int64_t taps = blocked[1];
  const int64_t inputs = blocked[2];
  DispatchAmong<float, Float16>(storage, [&]<typename Stored>(Stored) {
    auto* target = static_cast<Stored*>(texels);
    std::fill_n(target, blocked.element_count(), Stored{});
    const float* source = weights.as<float>();
    for (int64_t output = 0; output < weights.shape[0]; ++output) {
      for (int64_t input = 0; input < inputs; ++input) {
        for (int64_t tap = 0; tap < taps; ++tap) {
          const int64_t texel = (output / kLanes * taps + tap) * inputs + input;
          Convert(*source++, target[texel * kLanes + output % kLanes]);
        }
      }
    }
  });
}

}  // namespace lamina::opencl
