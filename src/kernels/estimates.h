#pragma once

// What variants build their time estimates from. All times are one core's, in nanoseconds.
// benchmarks/kernels shows each estimate beside a measurement.

#include "base/processor.h"
#include "ops/op.h"

namespace lamina {

// Stands in for a dimension that is not known until run time.
inline constexpr int64_t kTypicalDim = 28;

double TypicalElements(const TensorView& tensor);
// The operator's own count where shapes allow it, and otherwise a guess from the output's size.
double TypicalFlops(const Operation& op);

double MultiplyAddNs(double multiply_adds, Target target);
double ByteMultiplyAddNs(double multiply_adds, Processor processor);
double StreamNs(double bytes);  // From memory.

// Whole estimates, for kernels that take as long as kMultiplyAdds for each element of output 0,
// for each element of input 0, or for each multiply-add that the operator counts.
template <int kMultiplyAdds>
double PerOutputNs(const Operation& op, Processor processor) {
  return MultiplyAddNs(kMultiplyAdds * TypicalElements(op.output(0)), processor.target);
}
template <int kMultiplyAdds>
double PerInputNs(const Operation& op, Processor processor) {
  return MultiplyAddNs(kMultiplyAdds * TypicalElements(op.input(0)), processor.target);
}
template <int kMultiplyAdds>
double PerProductNs(const Operation& op, Processor processor) {
  return MultiplyAddNs(kMultiplyAdds * TypicalFlops(op) / 2, processor.target);
}

// For kernels that only move their outputs' bytes.
double CopyNs(const Operation& op, Processor processor);
// For kernels on a GPU, of which the compiler knows nothing: a phone's is assumed.
double GpuNs(const Operation& op, Processor processor);

}  // namespace lamina
