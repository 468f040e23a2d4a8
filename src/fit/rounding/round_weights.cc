#include "fit/rounding/round_weights.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>

#include "base/checked.h"
#include "base/stop_signal.h"
#include "base/tensor/dtype.h"

namespace lamina::fit {
namespace {

constexpr int64_t kRowsPerTask = 16;  // They share each row of the factor while it is in cache.

// To nearest, by the addition that pushes the fraction out: std::nearbyint is a call on x86-64.
float NearestCode(float steps, float least, float most) {
  constexpr float kShift = 0x1.8p23F;
  return (std::clamp(steps, least, most) + kShift) - kShift;
}

void AddScaled(float* __restrict sums, const float* __restrict terms, float factor, int64_t count) {
  for (int64_t index = 0; index < count; ++index) sums[index] += factor * terms[index];
}

float LargestByMagnitude(std::span<const float> weights) {
  const auto [least, most] = std::minmax_element(weights.begin(), weights.end());
  return -*least > *most ? *least : *most;
}

// The largest weight goes to the negative side, which has one more code. Scales are stored as
// float16, so they are rounded to that first.
float BlockScale(std::span<const float> weights) {
  const float largest = LargestByMagnitude(weights);
  float best_scale = 1;
  float best_error = std::numeric_limits<float>::infinity();
  for (const float steps : {-8.0F, -7.5F, -8.5F, -7.0F}) {
    const float half = ToFloat(ToFloat16(largest / steps));
    const float scale = half != 0 && std::isfinite(half) ? half : largest / steps;
    if (!std::isnormal(scale)) continue;
    float error = 0;
    for (const float weight : weights) {
      const float miss = weight - scale * NearestCode(weight / scale, -8, 7);
      error += miss * miss;
    }
    if (error > best_error) continue;
    best_error = error;
    best_scale = scale;
  }
  return best_scale;
}

float RowScale(std::span<const float> weights) {
  constexpr float kLeastScale = 1e-30F;
  return std::max(std::abs(LargestByMagnitude(weights)) / 127, kLeastScale);
}

float RaisedToFloat16(float scale) {
  const float half = ToFloat(ToFloat16(scale * (1 + 0x1p-10F) + 0x1p-24F));
  return std::isfinite(half) ? half : scale;
}

// With moments = L D Lᵀ and L unit lower triangular, the output's squared error is the sum over k
// of D[k] (e[k] + sum over j > k of e[j] L[j][k])². Gives L, or nothing if the moments have none.
std::vector<float> FeedbackFactor(const Tensor& moments, int64_t vectors) {
  const int64_t size = moments.shape()[0];
  const std::span<const float> given = moments.values<float>();
  double trace = 0;
  for (int64_t k = 0; k < size; ++k) trace += given[k * size + k];
  if (!(trace > 0) || !std::isfinite(trace)) return {};
  // Few vectors show correlations that are not there, so the moments are then trusted less.
  const double damping = 0.01 + 0.1 * static_cast<double>(size) / static_cast<double>(vectors);

  std::vector<float> upper(given.size());
  const auto unit = static_cast<float>(static_cast<double>(size) / trace);
  std::transform(given.begin(), given.end(), upper.begin(), [unit](float x) { return x * unit; });
  std::vector<float> lower(given.size());
  for (int64_t row = 0; row < size; ++row) {
    float* entries = &upper[row * size];
    entries[row] += static_cast<float>(damping);
    for (int64_t k = 0; k < row; ++k) {
      const float factor = upper[k * size + row] / upper[k * size + k];
      lower[row * size + k] = factor;
      AddScaled(entries + row, &upper[k * size + row], -factor, size - row);
    }
    if (!(entries[row] > 0)) return {};
  }
  return lower;
}

class Rounder {
 public:
  Rounder(const Tensor& rows, Form form)
      : weights_(rows.values<float>()),
        channels_(rows.shape()[0]),
        depth_(rows.shape()[1]),
        block_(HasBlocks(form) ? kBlockSize : depth_),
        blocks_(CeilDiv(depth_, block_)),
        form_(form),
        result_{Tensor::Uninitialized(DType::kInt8, rows.shape()),
                Tensor::Uninitialized(DType::kFloat32, {channels_, blocks_})},
        codes_(result_.codes.values<int8_t>()),
        scales_(result_.scales.values<float>()),
        squared_errors_(channels_) {}

  RoundedWeights Round(const InputMoments* moments, ThreadPool& pool) {
    pool.ParallelFor(channels_, [this](int64_t row, int /*worker*/) { ChooseScales(row); });
    const int64_t parts = moments != nullptr ? std::ssize(moments->blocks) : 1;
    std::vector<std::vector<float>> factors(parts);
    if (moments != nullptr) {
      pool.ParallelFor(parts, [&](int64_t part, int /*worker*/) {
        factors[part] = FeedbackFactor(moments->blocks[part], moments->vectors);
      });
    }
    int64_t first = 0;
    for (int64_t part = 0; part < parts; ++part) {
      PollStop();
      const int64_t size = moments != nullptr ? moments->blocks[part].shape()[0] : depth_;
      pool.ParallelFor(CeilDiv(channels_, kRowsPerTask), [&](int64_t task, int /*worker*/) {
        RoundTile(task * kRowsPerTask, first, size, factors[part]);
      });
      first += size;
    }
    const double energy =
        std::inner_product(weights_.begin(), weights_.end(), weights_.begin(), 0.0);
    const double lost = std::accumulate(squared_errors_.begin(), squared_errors_.end(), 0.0);
    result_.relative_squared_error = energy > 0 ? lost / energy : 0;
    return result_;
  }

 private:
  void ChooseScales(int64_t row) {
    for (int64_t block = 0; block < blocks_; ++block) {
      const int64_t first = block * block_;
      const auto part = weights_.subspan(row * depth_ + first, std::min(block_, depth_ - first));
      scales_[row * blocks_ + block] = ScaleOf(part);
    }
  }

  float ScaleOf(std::span<const float> weights) const {
    if (form_ == Form::kBlocks) return BlockScale(weights);
    return form_ == Form::kByteBlocks ? RaisedToFloat16(RowScale(weights)) : RowScale(weights);
  }

  void RoundTile(int64_t first_row, int64_t first, int64_t size, const std::vector<float>& factor) {
    const int64_t rows = std::min(kRowsPerTask, channels_ - first_row);
    const float least = IntegerBits(form_) == 4 ? -8 : -127;
    const float most = IntegerBits(form_) == 4 ? 7 : 127;
    std::vector<float> owed(rows * size);
    for (int64_t k = size - 1; k >= 0; --k) {
      const int64_t block = (first + k) / block_;
      for (int64_t row = first_row; row < first_row + rows; ++row) {
        float* row_owed = &owed[(row - first_row) * size];
        const float weight = weights_[row * depth_ + first + k];
        const float scale = scales_[row * blocks_ + block];
        const float code = NearestCode((weight + row_owed[k]) / scale, least, most);
        const float error = weight - code * scale;
        codes_[row * depth_ + first + k] = static_cast<int8_t>(code);
        squared_errors_[row] += static_cast<double>(error) * error;
        if (!factor.empty()) AddScaled(row_owed, &factor[k * size], error, k);
      }
    }
  }

  std::span<const float> weights_;
  int64_t channels_;
  int64_t depth_;
  int64_t block_;
  int64_t blocks_;
  Form form_;
  RoundedWeights result_;
  std::span<int8_t> codes_;
  std::span<float> scales_;
  std::vector<double> squared_errors_;  // By row.
};

}  // namespace

RoundedWeights RoundWeights(const Tensor& rows, Form form, const InputMoments* moments,
                            ThreadPool& pool) {
  return Rounder(rows, form).Round(moments, pool);
}

}  // namespace lamina::fit
