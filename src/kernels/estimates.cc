#include "kernels/estimates.h"

#include <algorithm>

namespace lamina {
namespace {

double TypicalOutputBytes(const Operation& op) {
  double bytes = 0;
  for (const TensorView& output : op.outputs) {
    bytes += TypicalElements(output) * static_cast<double>(ElementSize(output.dtype));
  }
  return bytes;
}

}  // namespace

double TypicalElements(const TensorView& tensor) {
  if (!tensor.shape.has_rank()) return kTypicalDim * kTypicalDim;
  double elements = 1;
  for (const int64_t dim : tensor.shape)
    elements *= static_cast<double>(IsKnown(dim) ? dim : kTypicalDim);
  return elements;
}

double TypicalFlops(const Operation& op) {
  if (op.def->flops == nullptr) return 0;
  if (!KnowsAllShapes(op)) return 2 * kTypicalDim * TypicalElements(op.output(0));
  return AllOutputsEmpty(op) ? 0 : op.def->flops(op);
}

double MultiplyAddNs(double multiply_adds, Target target) {
  switch (target) {
    case Target::kX86V4:
      return multiply_adds / 90;
    case Target::kX86V3:
      return multiply_adds / 45;
    case Target::kAarch64:
      return multiply_adds / 15;
    case Target::kGeneric:
      break;
  }
  return multiply_adds / 10;
}

double ByteMultiplyAddNs(double multiply_adds, Processor processor) {
  return MultiplyAddNs(multiply_adds, processor.target) /
         (processor.has_byte_dot_products() ? 3 : 1.4);
}

double StreamNs(double bytes) { return bytes / 25; }

double CopyNs(const Operation& op, Processor /*processor*/) {
  return StreamNs(TypicalOutputBytes(op));
}

double GpuNs(const Operation& op, Processor /*processor*/) {
  constexpr double kLaunchNs = 20'000;
  constexpr double kFlopsPerNs = 200;
  return kLaunchNs + std::max(TypicalFlops(op) / kFlopsPerNs, StreamNs(TypicalOutputBytes(op)));
}

}  // namespace lamina
