#pragma once

#include "base/thread_pool.h"
#include "kernels/cpu/movement/float_copy.h"
#include "kernels/cpu/movement/loop_nest.h"

namespace lamina::cpu {

// Copies matrices of one type of element, with any strides.
class MatrixCopier {
 public:
  MatrixCopier(DType dtype, Target isa);

  int64_t element_size() const { return element_size_; }
  void Copy(const void* from, MatrixStrides from_strides, void* to, MatrixStrides to_strides,
            int64_t rows, int64_t columns) const;

 private:
  int64_t element_size_;
  CopyFloatsFunction* copy_floats_;
};

// Where the elements of a block lie in a tensor. Strides may be zero or negative.
struct StridedBlock {
  Shape strides;
  int64_t offset = 0;
};

// A planned copy of a block between two tensors: the whole of most data-moving operators.
class StridedCopy {
 public:
  StridedCopy(const Shape& shape, const StridedBlock& from, const StridedBlock& to,
              const MatrixCopier& copier);

  void Run(const void* from, void* to, ThreadPool& pool) const {
    RunPart(from, to, pool, {0, 1}, 1);
  }
  // Copies some of `height` equal bands of the block. It must not be a transposition.
  void RunPart(const void* from, void* to, ThreadPool& pool, RowRange bands, int64_t height) const;

 private:
  LoopNest nest_;
  MatrixCopier copier_;
  int64_t from_offset_;
  int64_t to_offset_;
  int64_t grain_;
};

}  // namespace lamina::cpu
