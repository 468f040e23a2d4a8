#include "kernels/cpu/pairs/rounding.h"

#include "kernels/cpu/pairs/bfloat16_inl.h"
#include "kernels/cpu/pairs/halves_inl.h"

LAMINA_SIMD_BEGIN
namespace {

template <typename Body>
LAMINA_INLINE void WithRounder(DType dtype, const Body& body) {
  if (dtype == DType::kFloat16) return body(static_cast<HalfRounder*>(nullptr));
  WithPairUnit(body);
}

template <typename Unit, bool kScales>
void RoundRowsWith(RowsToRound job) {
  if (!kScales && job.from_pitch == job.numbers && 2 * job.to_pitch == job.numbers) {
    job.numbers *= std::exchange(job.rows, 1);
  }
  const int64_t whole = job.numbers / (2 * kLanes) * (2 * kLanes);
  const int64_t rest = job.numbers - whole;
  for (int64_t row = 0; row < job.rows; ++row, job.from += job.from_pitch, job.to += job.to_pitch) {
    const auto load = [&](int64_t at, int64_t count) {
      const Vec numbers = LoadFirst(job.from + at, count);
      return kScales ? numbers * LoadFirst(job.scale + at, count) : numbers;
    };
    for (int64_t at = 0; at < whole; at += 2 * kLanes) {
      Store(Unit::RoundToPairs(load(at, kLanes), load(at + kLanes, kLanes)), job.to + at / 2);
    }
    if (rest == 0) continue;
    const Vec high = rest > kLanes ? load(whole + kLanes, rest - kLanes) : Zero();
    StoreFirst(Unit::RoundToPairs(load(whole, rest), high), job.to + whole / 2, PairsIn(rest));
  }
}

void RoundRows(const RowsToRound& job) {
  WithRounder(job.dtype, [&]<typename Unit>(Unit*) {
    (job.scale != nullptr ? RoundRowsWith<Unit, true> : RoundRowsWith<Unit, false>)(job);
  });
}

// A vector of rows at a time, for each pair of planes.
template <typename Unit>
void RoundPlanesWith(const RowsToRound& job, int64_t plane_pitch) {
  for (int64_t row = 0; row < job.rows; row += kLanes) {
    const int64_t count = std::min<int64_t>(job.rows - row, kLanes);
    const auto plane = [&](int64_t number) {
      if (number >= job.numbers) return Zero();
      const float* from = job.from + number * plane_pitch + row * job.from_pitch;
      const Vec scale = Splat(job.scale != nullptr ? job.scale[number] : 1);
      if (job.from_pitch == 1) return LoadFirst(from, count) * scale;
      float lanes[kLanes] = {};
      for (int64_t lane = 0; lane < count; ++lane) lanes[lane] = from[lane * job.from_pitch];
      return Load(lanes) * scale;
    };
    const auto pairs = [&](int64_t pair) {
      const Vec first = plane(2 * pair);
      const Vec second = plane(2 * pair + 1);
      return Unit::RoundToPairs(ZipLower(first, second), ZipUpper(first, second));
    };
    float* to = job.to + row * job.to_pitch;
    if (PairsIn(job.numbers) == 2 && job.to_pitch == 2) {  // As for an image in colour.
      const Vec first = pairs(0);
      const Vec second = pairs(1);
      StoreFirst(ZipLower(first, second), to, 2 * count);
      if (2 * count > kLanes) StoreFirst(ZipUpper(first, second), to + kLanes, 2 * count - kLanes);
      continue;
    }
    for (int64_t pair = 0; pair < PairsIn(job.numbers); ++pair) {
      float lanes[kLanes];
      Store(pairs(pair), lanes);
      for (int64_t lane = 0; lane < count; ++lane) to[lane * job.to_pitch + pair] = lanes[lane];
    }
  }
}

void RoundPlanes(const RowsToRound& job, int64_t plane_pitch) {
  WithRounder(job.dtype, [&]<typename Unit>(Unit*) { RoundPlanesWith<Unit>(job, plane_pitch); });
}

}  // namespace

const RoundingRoutines kRoundingRoutines = {.round_rows = RoundRows, .round_planes = RoundPlanes};

LAMINA_SIMD_END
