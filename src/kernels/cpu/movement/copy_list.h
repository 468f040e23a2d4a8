#pragma once

#include "kernels/cpu/movement/strided_copy.h"
#include "kernels/variant.h"

namespace lamina::cpu {

// A kernel that is a list of strided copies, all planned beforehand.
class CopyList final : public Kernel {
 public:
  // Sources other than inputs.
  static constexpr int kFromOutput = -1;  // What earlier copies wrote to output 0.
  static constexpr int kFromFill = -2;    // One element: zero, unless set_fill says otherwise.

  CopyList(const Operation& op, const PrepareOptions& options)
      : dtype_(op.output(0).dtype), copier_(dtype_, options.isa) {}

  void Add(const Shape& shape, int source, const StridedBlock& from, const StridedBlock& to,
           int output = 0);
  void set_fill(double value) { StoreFromDouble(dtype_, fill_, 0, value); }

  void Run(const Operation& op, const RunContext& context) const override;

 private:
  struct Entry {
    StridedCopy copy;
    int source;
    int output;
    RowRange rows;  // Those that it writes, if the output is an image.
  };

  DType dtype_;
  MatrixCopier copier_;
  KernelVector<Entry> entries_;
  alignas(8) std::byte fill_[8] = {};
};

// Each of these adds the copies that make up its operator.
void PlanTranspose(const Operation& op, CopyList& copies);
void PlanExpand(const Operation& op, CopyList& copies);
void PlanDepthToSpace(const Operation& op, CopyList& copies);
void PlanSpaceToDepth(const Operation& op, CopyList& copies);
void PlanConcat(const Operation& op, CopyList& copies);
void PlanSplit(const Operation& op, CopyList& copies);

bool HasFixedOutwardPads(const Operation& op);
void PlanPad(const Operation& op, CopyList& copies);

}  // namespace lamina::cpu
