#pragma once

#include <span>

#include "ops/op.h"

namespace lamina {

// <complex> would bring in the stream headers, for one multiplication.
struct ComplexNumber {
  double real;
  double imaginary;
};

// The forward discrete Fourier transform of one length, by Cooley and Tukey's method over the
// length's prime factors. It lives in a kernel's workspace.
class FourierTransform {
 public:
  static int64_t WorkspaceBytes(int64_t length);

  FourierTransform(int64_t length, Workspace workspace);

  std::span<ComplexNumber> signal() const { return signal_; }  // To fill before each Run.
  std::span<const ComplexNumber> Run() const;

 private:
  void Transform(const ComplexNumber* signal, int64_t stride,
                 std::span<ComplexNumber> result) const;
  // The same for an even length, where each root serves two bins.
  void TransformHalves(const ComplexNumber* signal, int64_t stride,
                       std::span<ComplexNumber> result) const;

  std::span<ComplexNumber> roots_;
  std::span<ComplexNumber> signal_;
  std::span<ComplexNumber> spectrum_;
  std::span<ComplexNumber> butterfly_;
};

}  // namespace lamina
