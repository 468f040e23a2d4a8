#pragma once

#include "kernels/cpu/matmul/partition.h"
#include "kernels/variant.h"

namespace lamina::cpu {

// A product with one packed matrix, whose A is copied into workspace a block at a time.
class CopyingProductKernel final : public Kernel {
 public:
  // `form` has the layout, the factors, and the size of each thread's room.
  CopyingProductKernel(const Operation& op, Multiplier multiply, const Gemm& form);

  void Run(const Operation& op, const RunContext& context) const override;

 private:
  Multiplier multiply_;
  Gemm product_;
};

}  // namespace lamina::cpu
