#include "kernels/cpu/conv/staging.h"
#include "kernels/cpu/simd/vec.h"

LAMINA_SIMD_BEGIN
namespace {

void CopyPixels(Pixels<const float> from, Pixels<float> to, int64_t count, int64_t channels,
                const float* scale) {
  if (scale == nullptr) {
    if (from.pitch == channels && to.pitch == channels) channels *= std::exchange(count, 1);
    for (int64_t pixel = 0; pixel < count; ++pixel) {
      MapFloats(from.at(pixel), to.at(pixel), channels, [](Vec x) { return x; });
    }
    return;
  }
  for (int64_t pixel = 0; pixel < count; ++pixel) {
    const float* in = from.at(pixel);
    float* out = to.at(pixel);
    int64_t i = 0;
    for (; i + kLanes <= channels; i += kLanes) Store(Load(in + i) * Load(scale + i), out + i);
    if (const int64_t rest = channels - i; rest > 0) {
      StoreFirst(LoadFirst(in + i, rest) * LoadFirst(scale + i, rest), out + i, rest);
    }
  }
}

void InterleavePixels(Pixels<const float> from, int64_t plane_pitch, Pixels<float> to,
                      int64_t count, int64_t channels, const float* scale) {
  int64_t pixel = 0;
  if (scale == nullptr && from.pitch == 1) {
    if (channels > 3)
      return kGemmRoutines.transpose(from.data, plane_pitch, channels, count, to.data, to.pitch);
    for (; channels == 3 && to.pitch == 3 && pixel + kLanes <= count; pixel += kLanes) {
      const float* red = from.at(pixel);
      StoreInterleaved(Load(red), Load(red + plane_pitch), Load(red + 2 * plane_pitch),
                       to.at(pixel));
    }
  }
  for (; pixel < count; ++pixel) {
    for (int64_t channel = 0; channel < channels; ++channel) {
      to.at(pixel)[channel] =
          from.at(pixel)[channel * plane_pitch] * (scale != nullptr ? scale[channel] : 1);
    }
  }
}

void AddPixels(Pixels<const float> from, Pixels<float> to, int64_t count, int64_t channels,
               const float* scale) {
  for (int64_t pixel = 0; pixel < count; ++pixel) {
    const float* in = from.at(pixel);
    float* out = to.at(pixel);
    for (int64_t i = 0; i < channels; i += kLanes) {
      const int64_t rest = channels - i;
      const Vec factor = scale != nullptr ? LoadFirst(scale + i, rest) : Splat(1);
      StoreFirst(MulAdd(LoadFirst(in + i, rest), factor, LoadFirst(out + i, rest)), out + i, rest);
    }
  }
}

void ClearPixels(Pixels<float> to, int64_t count, int64_t channels) {
  if (to.pitch == channels) channels *= std::exchange(count, 1);
  for (int64_t pixel = 0; pixel < count; ++pixel) {
    for (int64_t i = 0; i < channels; i += kLanes)
      StoreFirst(Zero(), to.at(pixel) + i, channels - i);
  }
}

void ScalePanel(const float* panel, const float* factors, int64_t rows, float* scaled) {
  for (int64_t i = 0; i < rows * kPanelColumns; i += kLanes) {
    Store(Load(panel + i) * Splat(factors[i / kPanelColumns]), scaled + i);
  }
}

}  // namespace

const StagingRoutines kStagingRoutines = {.copy = CopyPixels,
                                          .interleave = InterleavePixels,
                                          .add = AddPixels,
                                          .clear = ClearPixels,
                                          .scale_panel = ScalePanel};

LAMINA_SIMD_END
