#include "ops/forms/fourier.h"

#include <cmath>
#include <numbers>
#include <tuple>

namespace lamina {
namespace {

int64_t SmallestPrimeFactor(int64_t number) {
  for (int64_t factor = 2; factor * factor <= number; ++factor) {
    if (number % factor == 0) return factor;
  }
  return number;
}

std::pair<ComplexNumber, ComplexNumber> SumAndDifference(ComplexNumber a, ComplexNumber b) {
  return {{a.real + b.real, a.imaginary + b.imaginary},
          {a.real - b.real, a.imaginary - b.imaginary}};
}

}  // namespace

int64_t FourierTransform::WorkspaceBytes(int64_t length) {
  return CheckedMul(Workspace::BytesFor<ComplexNumber>(length), 4);
}

FourierTransform::FourierTransform(int64_t length, Workspace workspace)
    : roots_(workspace.Take<ComplexNumber>(length)),
      signal_(workspace.Take<ComplexNumber>(length)),
      spectrum_(workspace.Take<ComplexNumber>(length)),
      butterfly_(workspace.Take<ComplexNumber>(length)) {
  for (int64_t index = 0; index <= length / 2; ++index) {
    const double angle =
        -2 * std::numbers::pi * static_cast<double>(index) / static_cast<double>(length);
    roots_[(length - index) % length] = {std::cos(angle), -std::sin(angle)};
    roots_[index] = {std::cos(angle), std::sin(angle)};
  }
}

std::span<const ComplexNumber> FourierTransform::Run() const {
  Transform(signal_.data(), 1, spectrum_);
  return spectrum_;
}

void FourierTransform::TransformHalves(const ComplexNumber* signal, int64_t stride,
                                       std::span<ComplexNumber> result) const {
  const size_t half = result.size() / 2;
  if (half == 2) {
    const auto [even_sum, even_change] = SumAndDifference(signal[0], signal[2 * stride]);
    const auto [odd_sum, odd_change] = SumAndDifference(signal[stride], signal[3 * stride]);
    std::tie(result[0], result[2]) = SumAndDifference(even_sum, odd_sum);
    std::tie(result[1], result[3]) =
        SumAndDifference(even_change, {odd_change.imaginary, -odd_change.real});
    return;
  }
  Transform(signal, 2 * stride, result.first(half));
  Transform(signal + stride, 2 * stride, result.last(half));
  const ComplexNumber* root = roots_.data();
  for (size_t bin = 0; bin < half; ++bin, root += stride) {
    const ComplexNumber odd = result[half + bin];
    std::tie(result[bin], result[half + bin]) =
        SumAndDifference(result[bin], {odd.real * root->real - odd.imaginary * root->imaginary,
                                       odd.real * root->imaginary + odd.imaginary * root->real});
  }
}

void FourierTransform::Transform(const ComplexNumber* signal, int64_t stride,
                                 std::span<ComplexNumber> result) const {
  if (result.size() == 1) {
    result[0] = *signal;
    return;
  }
  if (result.size() % 2 == 0) return TransformHalves(signal, stride, result);
  const int64_t radix = SmallestPrimeFactor(std::ssize(result));
  const int64_t part_length = std::ssize(result) / radix;
  for (int64_t part = 0; part < radix; ++part) {
    Transform(signal + part * stride, stride * radix,
              result.subspan(part * part_length, part_length));
  }
  for (int64_t first = 0; first < part_length; ++first) {
    for (int64_t part = 0; part < radix; ++part) {
      butterfly_[part] = result[first + part * part_length];
    }
    for (int64_t bin = first; bin < std::ssize(result); bin += part_length) {
      ComplexNumber sum = butterfly_[0];
      int64_t root = 0;
      for (const ComplexNumber& value : butterfly_.subspan(1, radix - 1)) {
        root += bin * stride;
        if (root >= std::ssize(roots_)) root -= std::ssize(roots_);
        sum.real += value.real * roots_[root].real - value.imaginary * roots_[root].imaginary;
        sum.imaginary += value.real * roots_[root].imaginary + value.imaginary * roots_[root].real;
      }
      result[bin] = sum;
    }
  }
}

}  // namespace lamina
