#include "kernels/cpu/reduction/contraction.h"

#include "kernels/cpu/matmul/partition.h"
#include "kernels/cpu/movement/strided_copy.h"
#include "ops/forms/einsum.h"

namespace lamina::cpu {
namespace {

bool HasLabel(const Shape& labels, int64_t label) {
  return std::find(labels.begin(), labels.end(), label) != labels.end();
}

Shape JoinLabels(Shape labels, const Shape& second, const Shape& third) {
  for (const int64_t label : second) labels.push_back(label);
  for (const int64_t label : third) labels.push_back(label);
  return labels;
}

// The labels, sorted into those of C[batch, rows, columns] = A[batch, rows, summed] @ B[batch,
// summed, columns]. All three are held densely in the workspace.
struct Contraction {
  explicit Contraction(const Operation& op) : equation(op) {
    for (const int64_t label : equation.kept()) {
      const bool in_b = HasLabel(equation.labels_of(1), label);
      (!HasLabel(equation.labels_of(0), label) ? columns : in_b ? batch : rows).push_back(label);
    }
  }

  int64_t Count(const Shape& labels) const { return equation.SizesOf(labels).element_count(); }
  Shape a_labels() const { return JoinLabels(batch, rows, equation.summed()); }
  Shape b_labels() const { return JoinLabels(batch, equation.summed(), columns); }
  Shape c_labels() const { return JoinLabels(batch, rows, columns); }
  PackedLayout layout() const {
    return {.depth = Count(equation.summed()), .columns = Count(columns)};
  }

  // The floats of A, B, C and each thread's packed matrix.
  std::array<int64_t, 4> BufferSizes(int threads) const {
    return {Count(a_labels()), Count(b_labels()), Count(c_labels()),
            CheckedMul(layout().floats(), Count(batch) > 1 ? threads : 1)};
  }

  StridedCopy PlanInputCopy(const Operation& op, int input, const MatrixCopier& copier) const {
    const Shape labels = input == 0 ? a_labels() : b_labels();
    const Shape shape = equation.SizesOf(labels);
    return {shape,
            {equation.StridesOf(labels, input, op.input(input).shape)},
            {DenseStrides(shape)},
            copier};
  }

  StridedCopy PlanOutputCopy(const Shape& shape, const MatrixCopier& copier) const {
    const Shape labels = c_labels();
    const Shape strides = DenseStrides(equation.SizesOf(labels));
    Shape from;
    for (const int64_t label : equation.kept()) {
      from.push_back(strides[static_cast<int>(std::find(labels.begin(), labels.end(), label) -
                                              labels.begin())]);
    }
    return {shape, {from}, {DenseStrides(shape)}, copier};
  }

  EinsumEquation equation;
  Shape batch;
  Shape rows;
  Shape columns;
};

class ContractionKernel final : public Kernel {
 public:
  ContractionKernel(const Operation& op, const PrepareOptions& options)
      : routines_(SelectGemmRoutines(options.isa)) {
    const Contraction contraction(op);
    const MatrixCopier copier(DType::kFloat32, options.isa);
    copies_ = {contraction.PlanInputCopy(op, 0, copier), contraction.PlanInputCopy(op, 1, copier),
               contraction.PlanOutputCopy(op.output(0).shape, copier)};
    buffer_sizes_ = contraction.BufferSizes(options.threads);
    layout_ = contraction.layout();
    batch_ = contraction.Count(contraction.batch);
    rows_ = contraction.Count(contraction.rows);
  }

  void Run(const Operation& op, const RunContext& context) const override {
    if (layout_.depth == 0) return FillTensor(op.output(0), nullptr);
    Workspace workspace(context.workspace);
    float* a = workspace.Take<float>(buffer_sizes_[0]).data();
    float* b = workspace.Take<float>(buffer_sizes_[1]).data();
    float* c = workspace.Take<float>(buffer_sizes_[2]).data();
    float* packings = workspace.Take<float>(buffer_sizes_[3]).data();
    copies_[0].Run(op.input(0).data, a, context.pool);
    copies_[1].Run(op.input(1).data, b, context.pool);

    const int64_t depth = layout_.depth;
    const int64_t columns = layout_.columns;
    const auto multiply = [&](int64_t index, int worker) {
      float* packed = packings + worker * layout_.floats();
      routines_.pack({.data = b + index * depth * columns, .row_pitch = columns}, layout_, packed);
      const Gemm product = {.rows = rows_,
                            .a = a + index * rows_ * depth,
                            .a_pitch = depth,
                            .b = packed,
                            .layout = layout_,
                            .c = c + index * rows_ * columns,
                            .c_pitch = columns};
      batch_ == 1 ? MultiplyInParallel(routines_, product, context.pool)
                  : routines_.multiply(product);
    };
    const double work = static_cast<double>(buffer_sizes_[2]) * static_cast<double>(depth);
    RunTasks(context.pool, UsefulThreads(work, context.pool.threads()), batch_, multiply);
    copies_[2].Run(c, op.output(0).data, context.pool);
  }

 private:
  const GemmRoutines& routines_;
  KernelVector<StridedCopy> copies_;  // Into A, into B, and out of C.
  std::array<int64_t, 4> buffer_sizes_{};
  PackedLayout layout_;
  int64_t batch_ = 0;
  int64_t rows_ = 0;
};

}  // namespace

bool IsContraction(const Operation& op) {
  if (op.input_count() != 2 || op.input(0).dtype != DType::kFloat32 ||
      !op.output(0).shape.has_rank())
    return false;
  const EinsumEquation equation(op);
  return std::all_of(equation.summed().begin(), equation.summed().end(), [&](int64_t label) {
    return HasLabel(equation.labels_of(0), label) && HasLabel(equation.labels_of(1), label);
  });
}

int64_t ContractionWorkspaceBytes(const Operation& op, const KernelSetup& setup) {
  int64_t bytes = 0;
  for (const int64_t floats : Contraction(op).BufferSizes(setup.threads)) {
    bytes = CheckedAdd(bytes, Workspace::BytesFor<float>(floats));
  }
  return bytes;
}

std::unique_ptr<Kernel> PrepareContraction(const Operation& op, const PrepareOptions& options) {
  return Prepare<ContractionKernel>(op, options);
}

}  // namespace lamina::cpu
