#include "kernels/cpu/elementwise/log_inl.h"
#include "kernels/cpu/reduction/fold_inl.h"
#include "kernels/cpu/reduction/routines.h"

LAMINA_SIMD_BEGIN
namespace {

// The variance takes a pass of its own: a sum of squares would cancel where the mean is large.
void NormaliseRows(const NormRows& rows, int64_t begin, int64_t end) {
  const int64_t length = rows.length;
  const float share = 1.0f / static_cast<float>(length);
  for (int64_t row = begin; row < end; ++row) {
    const float* x = rows.x + row * length;
    float* out = rows.out + row * length;
    float sum = 0;
    if (rows.residual != nullptr) {
      const float* residual = rows.residual + row * length;
      sum = FoldRun<SumFold>(length, [=](int64_t index, int64_t count) LAMINA_INLINE_LAMBDA {
        const Vec both = LoadUpTo(x + index, count) + LoadUpTo(residual + index, count);
        StoreUpTo(both, out + index, count);
        return both;
      });
      x = out;
    } else if (rows.centred) {
      sum = FoldRun<SumFold>(length, [=](int64_t index, int64_t count) LAMINA_INLINE_LAMBDA {
        return LoadUpTo(x + index, count);
      });
    }
    const Vec mean = Splat(rows.centred ? sum / static_cast<float>(length) : 0);
    const auto centre = [=](int64_t index, int64_t count)
                            LAMINA_INLINE_LAMBDA { return LoadUpTo(x + index, count) - mean; };
    const float inverse =
        1 / std::sqrt(FoldRun<SumOfSquaresFold>(length, centre) * share + rows.epsilon);

    const float* scale = rows.scale;
    const float* bias = rows.bias;
    for (int64_t plane = 0; plane < rows.planes; ++plane) {
      const int64_t size = length / rows.planes;
      const int64_t channel = (row * rows.planes + plane) % rows.channels;
      const Vec factor = Splat(inverse * scale[channel]);
      const Vec offset = Splat(bias[channel]);
      MapFloats(x + plane * size, out + plane * size, size,
                [=](Vec value) { return MulAdd(value - mean, factor, offset); });
    }
    if (rows.planes != 0) continue;
    ForEachVector(length, [=](int64_t index, int64_t count) LAMINA_INLINE_LAMBDA {
      const Vec offset = bias != nullptr ? LoadUpTo(bias + index, count) : Zero();
      const Vec normal = centre(index, count) * Splat(inverse);
      StoreUpTo(MulAdd(normal, LoadUpTo(scale + index, count), offset), out + index, count);
    });
  }
}

void NormaliseResponse(const ResponseNorm& norm, const float* x, const float* neighbours,
                       int64_t planes, float* out) {
  for (int64_t index = 0; index < norm.length; index += kLanes) {
    const int64_t count = norm.length - index;
    Vec squares = Zero();
    for (int64_t plane = 0; plane < planes; ++plane) {
      squares = SumOfSquaresFold::Take(squares,
                                       LoadUpTo(neighbours + plane * norm.length + index, count));
    }
    const Vec base = MulAdd(squares, Splat(norm.scale), Splat(norm.bias));
    StoreUpTo(LoadUpTo(x + index, count) * PowerOfPositive(base, Splat(-norm.power)), out + index,
              count);
  }
}

}  // namespace

const NormRoutines kNormRoutines = {.normalise_response = NormaliseResponse,
                                    .normalise = NormaliseRows};

LAMINA_SIMD_END
