#include "kernels/cpu/reduction/reduce.h"

#include <cmath>

#include "kernels/cpu/reduction/routines.h"
#include "kernels/cpu/shares.h"
#include "ops/forms/rows.h"
#include "ops/geometry.h"
#include "ops/iteration.h"

namespace lamina::cpu {
namespace {

struct ReducedAxisRange {
  int begin = 0;
  int end = 0;
};

// Kept axes of size 1 may lie among the reduced ones.
std::optional<ReducedAxisRange> FindReducedRange(const Operation& op) {
  const std::optional<AxisMask> reduced = ReadReducedAxes(op);
  if (!reduced) return std::nullopt;
  const Shape& shape = op.input(0).shape;
  ReducedAxisRange range = {0, shape.rank()};
  while (range.begin < range.end && !(*reduced)[range.begin]) ++range.begin;
  while (range.begin < range.end && !(*reduced)[range.end - 1]) --range.end;
  for (int axis = range.begin; axis < range.end; ++axis) {
    if (!(*reduced)[axis] && shape[axis] != 1) return std::nullopt;
  }
  return range.begin < range.end ? std::optional(range) : std::nullopt;
}

// Pooling one image, each thread folds a band of it: the rows that it has just written itself.
int64_t FoldBandCount(const AxisSplit& split, int threads) {
  if (split.outer != 1) return 1;
  return std::clamp<int64_t>(split.length / MinShareItems(split.inner), 1, threads);
}

FoldKind FoldKindOf(std::string_view name) {
  if (name == "ReduceMax") return FoldKind::kMax;
  if (name == "ReduceMin") return FoldKind::kMin;
  return name == "ReduceL2" || name == "ReduceSumSquare" ? FoldKind::kSumOfSquares : FoldKind::kSum;
}

class ReduceKernel final : public Kernel {
 public:
  ReduceKernel(const Operation& op, const PrepareOptions& options)
      : routines_(SelectFoldRoutines(options.isa)),
        split_(SplitAtReducedAxes(op)),
        bands_(FoldBandCount(split_, options.threads)),
        kind_(FoldKindOf(op.def->name)),
        is_mean_(op.def->name == "ReduceMean"),
        is_norm_(op.def->name == "ReduceL2") {}

  void Run(const Operation& op, const RunContext& context) const override {
    const RowRange outer = ItemsOfRows(op, context.rows, split_.outer);
    const int64_t size = split_.length * split_.inner;
    const float* in = op.input(0).as<float>() + outer.begin * size;
    float* out = op.output(0).as<float>() + outer.begin * split_.inner;
    if (bands_ > 1) return RunInBands(in, out, context);
    ForEachShare(
        context.pool, outer.size(), MinShareItems(size), 1, [&](int64_t begin, int64_t end, int) {
          Fold(kind_, in + begin * size, end - begin, split_.length, out + begin * split_.inner);
          Finish(out + begin * split_.inner, (end - begin) * split_.inner);
        });
  }

 private:
  void RunInBands(const float* in, float* out, const RunContext& context) const {
    auto* parts = reinterpret_cast<float*>(context.workspace.data());
    context.pool.ParallelFor(bands_, [&](int64_t band, int) {
      const int64_t first = split_.length * band / bands_;
      const int64_t end = split_.length * (band + 1) / bands_;
      Fold(kind_, in + first * split_.inner, 1, end - first, parts + band * split_.inner);
    });
    Fold(kind_ == FoldKind::kSumOfSquares ? FoldKind::kSum : kind_, parts, 1, bands_, out);
    Finish(out, split_.inner);
  }

  void Fold(FoldKind kind, const float* in, int64_t outer, int64_t length, float* out) const {
    const int64_t inner = split_.inner;
    if (inner == 1) return routines_.fold_rows(kind, in, outer, length, out);
    for (int64_t index = 0; index < outer; ++index) {
      routines_.fold_columns(kind, in + index * length * inner, length, inner, out + index * inner);
    }
  }

  void Finish(float* out, int64_t count) const {
    if (is_mean_) routines_.divide(out, count, static_cast<float>(split_.length));
    if (is_norm_) {
      for (float& total : std::span(out, count)) total = std::sqrt(total);
    }
  }

  const FoldRoutines& routines_;
  AxisSplit split_;
  int64_t bands_;
  FoldKind kind_;
  bool is_mean_;
  bool is_norm_;
};

class ArgMaxKernel final : public Kernel {
 public:
  ArgMaxKernel(const Operation& op, const PrepareOptions& options)
      : routines_(SelectFoldRoutines(options.isa)),
        split_(SplitAtAxis(op.input(0).shape,
                           NormalizeAxis(op.attrs->Int("axis", 0), op.input(0).rank()))) {}

  void Run(const Operation& op, const RunContext& context) const override {
    constexpr int64_t kExactInFloat = 1 << 24;
    if (split_.inner > 1 && split_.length > kExactInFloat) return op.def->run(op, Workspace());
    const int64_t size = split_.length * split_.inner;
    ForEachShare(
        context.pool, split_.outer, MinShareItems(size), 1, [&](int64_t begin, int64_t end, int) {
          for (int64_t outer = begin; outer < end; ++outer) {
            routines_.find_largest(op.input(0).as<float>() + outer * size, split_.length,
                                   split_.inner, op.output(0).as<int64_t>() + outer * split_.inner);
          }
        });
  }

 private:
  const FoldRoutines& routines_;
  AxisSplit split_;
};

}  // namespace

AxisSplit SplitAtReducedAxes(const Operation& op) {
  const ReducedAxisRange range = FindReducedRange(op).value();
  const Shape& shape = op.input(0).shape;
  return {DimProduct(shape, 0, range.begin), DimProduct(shape, range.begin, range.end),
          DimProduct(shape, range.end, shape.rank())};
}

bool HasNeighbouringReducedAxes(const Operation& op) {
  const bool has_fixed_axes = !op.has_input(1) || op.constant_inputs.Has(1);
  return has_fixed_axes && FindReducedRange(op).has_value();
}

bool ReducesNeighbouringAxes(const Operation& op) {
  return op.input(0).dtype == DType::kFloat32 && HasNeighbouringReducedAxes(op);
}

int64_t ReduceWorkspaceBytes(const Operation& op, const KernelSetup& setup) {
  const AxisSplit split = SplitAtReducedAxes(op);
  const int64_t bands = FoldBandCount(split, setup.threads);
  return bands > 1 ? Workspace::BytesFor<float>(bands * split.inner) : 0;
}

std::unique_ptr<Kernel> PrepareReduce(const Operation& op, const PrepareOptions& options) {
  return Prepare<ReduceKernel>(op, options);
}

std::unique_ptr<Kernel> PrepareArgMax(const Operation& op, const PrepareOptions& options) {
  return Prepare<ArgMaxKernel>(op, options);
}

}  // namespace lamina::cpu
