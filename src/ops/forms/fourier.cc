#include "ops/forms/fourier.h"

#include <cmath>
#include <numbers>

namespace lamina {
namespace {

int64_t SmallestPrimeFactor(int64_t number) {
  for (int64_t factor = 2; factor * factor <= number; ++factor) {
    if (number % factor == 0) return factor;
  }
  return number;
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
  for (int64_t index = 0; index < length; ++index) {
    const double angle =
        -2 * std::numbers::pi * static_cast<double>(index) / static_cast<double>(length);
    roots_[index] = {std::cos(angle), std::sin(angle)};
  }
}

std::span<const ComplexNumber> FourierTransform::Run() const {
  Transform(signal_.data(), 1, spectrum_);
  return spectrum_;
}

void FourierTransform::Transform(const ComplexNumber* signal, int64_t stride,
                                 std::span<ComplexNumber> result) const {
  if (result.size() == 1) {
    result[0] = *signal;
    return;
  }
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
