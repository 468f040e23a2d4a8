// Reductions, running totals and overlapping windows, all by combining whole arrays.

#include <cstring>
#include <utility>

#include "kernels/cpu/movement/strided_copy.h"
#include "kernels/cpu/reduction/reduce.h"
#include "kernels/cpu/shares.h"
#include "kernels/cpu/typed/kernels.h"
#include "kernels/cpu/typed/loops.h"
#include "ops/forms/window.h"

namespace lamina::cpu {
namespace {

constexpr int64_t kFoldedPieceBytes = 4096;

TypedLoop* FoldingLoop(const Operation& op, Target isa = Target::kGeneric) {
  const std::string_view name = op.def->name;
  TypedStep step = name.ends_with("Prod") ? TypedStep::kMul : TypedStep::kAdd;
  if (name == "ReduceMax") step = TypedStep::kMax;
  if (name == "ReduceMin") step = TypedStep::kMin;
  return FindTypedLoop(step, op.input(0).dtype, isa);
}

class TypedReductionKernel final : public Kernel {
 public:
  TypedReductionKernel(const Operation& op, const PrepareOptions& options)
      : loop_(FoldingLoop(op, options.isa)),
        copier_(op.input(0).dtype, options.isa),
        split_(SplitAtReducedAxes(op)),
        size_(copier_.element_size()),
        piece_(kFoldedPieceBytes / size_) {}

  void Run(const Operation& op, const RunContext& context) const override {
    // A bool that is only copied might be neither 0 nor 1.
    if (split_.length < 2) return op.def->run(op, Workspace());
    const int64_t line = split_.length * split_.inner;
    ForEachShare(context.pool, split_.outer, MinShareItems(line), 1,
                 [&](int64_t begin, int64_t end, int) {
                   FoldLines(op.input(0).as<std::byte>() + begin * line * size_, end - begin,
                             op.output(0).as<std::byte>() + begin * split_.inner * size_);
                 });
  }

 private:
  void FoldLines(const std::byte* in, int64_t lines, std::byte* out) const {
    constexpr int64_t kShortRow = 32;  // Shorter ones are transposed, to fill the vectors.
    const int64_t length = split_.length;
    alignas(kAlignment) std::byte piece[kFoldedPieceBytes];
    if (split_.inner == 1 && length < kShortRow) {
      for (int64_t line = 0; line < lines; line += piece_ / length) {
        const int64_t count = std::min(piece_ / length, lines - line);
        copier_.Copy(in + line * length * size_, {length, 1}, piece, {1, count}, count, length);
        FoldColumns(piece, count, out + line * size_);
      }
      return;
    }
    for (int64_t line = 0; line < lines; ++line) {
      const std::byte* from = in + line * length * split_.inner * size_;
      std::byte* to = out + line * split_.inner * size_;
      split_.inner == 1 ? FoldRow(from, piece, to) : FoldColumns(from, split_.inner, to);
    }
  }

  void FoldColumns(const std::byte* in, int64_t columns, std::byte* out) const {
    for (int64_t row = 1; row < split_.length; ++row) {
      Combine(loop_, row == 1 ? in : out, in + row * columns * size_, out, columns);
    }
  }

  void FoldRow(const std::byte* in, std::byte* totals, std::byte* out) const {
    int64_t count = std::min(piece_, split_.length / 2);
    for (int64_t done = count; done < split_.length; done += count) {
      Combine(loop_, done == count ? in : totals, in + done * size_, totals,
              std::min(count, split_.length - done));
    }
    for (; count > 1; count -= count / 2) {
      Combine(loop_, totals, totals + (count - count / 2) * size_, totals, count / 2);
    }
    std::memcpy(out, totals, size_);
  }

  TypedLoop* loop_;
  MatrixCopier copier_;
  AxisSplit split_;
  int64_t size_;
  int64_t piece_;
};

int ScannedAxis(const Operation& op) {
  const int64_t axis = op.input(1).IntAt(0);
  return static_cast<int>(
      std::clamp<int64_t>(axis < 0 ? axis + op.input(0).rank() : axis, -1, op.input(0).rank()));
}

class TypedScanKernel final : public Kernel {
 public:
  TypedScanKernel(const Operation& op, const PrepareOptions& options)
      : loop_(FoldingLoop(op, options.isa)),
        split_(SplitAtAxis(op.input(0).shape, ScannedAxis(op))),
        row_bytes_(split_.inner * ElementSize(op.input(0).dtype)),
        step_(op.attrs->Flag("reverse") ? -row_bytes_ : row_bytes_) {}

  void Run(const Operation& op, const RunContext& context) const override {
    const auto scan = [&](int64_t begin, int64_t end, int) {
      for (int64_t line = begin; line < end; ++line) {
        const int64_t first = (step_ > 0 ? line * split_.length : (line + 1) * split_.length - 1);
        const std::byte* in = op.input(0).as<std::byte>() + first * row_bytes_;
        std::byte* out = op.output(0).as<std::byte>() + first * row_bytes_;
        std::memcpy(out, in, row_bytes_);
        for (int64_t row = 1; row < split_.length; ++row) {
          Combine(loop_, out + (row - 1) * step_, in + row * step_, out + row * step_,
                  split_.inner);
        }
      }
    };
    ForEachShare(context.pool, split_.outer, MinShareItems(split_.length * split_.inner), 1, scan);
  }

 private:
  TypedLoop* loop_;
  AxisSplit split_;
  int64_t row_bytes_;
  int64_t step_;
};

class Col2ImKernel final : public Kernel {
 public:
  Col2ImKernel(const Operation& op, const PrepareOptions& options)
      : add_(FoldingLoop(op, options.isa)) {
    Shape kernel;
    for (int64_t axis = 0; axis < op.input(2).count(); ++axis) {
      kernel.push_back(op.input(2).IntAt(axis));
    }
    const Shape& image = op.output(0).shape;
    rows_ = ReadWindow(*op.attrs, SubShape(image, 2, image.rank()), kernel);
    taps_ = rows_.Count(&WindowAxis::kernel);
    plane_ = rows_.Count(&WindowAxis::input);
    blocks_ = rows_.Count(&WindowAxis::output);
    across_ = std::exchange(rows_.axes[rows_.rank - 1], {});
  }

  void Run(const Operation& op, const RunContext& context) const override {
    const int64_t planes = op.output(0).count() / plane_;
    ForEachShare(context.pool, planes, MinShareItems(taps_ * blocks_), 1,
                 [&](int64_t begin, int64_t end, int) {
                   for (int64_t plane = begin; plane < end; ++plane) {
                     AddUpPlane(op.input(0).as<float>() + plane * taps_ * blocks_,
                                op.output(0).as<float>() + plane * plane_);
                   }
                 });
  }

 private:
  void AddUpPlane(const float* columns, float* image) const {
    std::fill_n(image, plane_, 0.0F);
    for (int64_t row = 0; row * across_.output < blocks_; ++row) {
      rows_.ForEachTap(row, [&](int64_t tap, int64_t image_row) {
        AddRow(columns + tap * across_.kernel * blocks_ + row * across_.output,
               image + image_row * across_.input);
      });
    }
  }

  void AddRow(const float* terms, float* pixels) const {
    const int64_t stride = across_.stride;
    for (int64_t tap = 0; tap < across_.kernel; ++tap, terms += blocks_) {
      const int64_t shift = tap * across_.dilation - across_.pad_begin;
      const auto blocks_before = [&](int64_t pixel) {
        const int64_t room = std::max<int64_t>(pixel - shift, 0);
        return std::min(stride == 1 ? room : CeilDiv(room, stride), across_.output);
      };
      const int64_t first = blocks_before(0);
      const int64_t end = blocks_before(across_.input);
      if (stride == 1 && first < end) {
        Combine(add_, pixels + first + shift, terms + first, pixels + first + shift, end - first);
        continue;
      }
      for (int64_t block = first; block < end; ++block)
        pixels[block * stride + shift] += terms[block];
    }
  }

  TypedLoop* add_;
  Window rows_;  // Its last axis is reduced to one position.
  WindowAxis across_;
  int64_t taps_ = 0;
  int64_t plane_ = 0;
  int64_t blocks_ = 0;
};

}  // namespace

bool HasTypedReduction(const Operation& op) {
  // Float sums and extremes have kernels of their own.
  if (op.input(0).dtype == DType::kFloat32 && op.def->name != "ReduceProd") return false;
  return HasNeighbouringReducedAxes(op) && FoldingLoop(op) != nullptr;
}

std::unique_ptr<Kernel> PrepareTypedReduction(const Operation& op, const PrepareOptions& options) {
  return Prepare<TypedReductionKernel>(op, options);
}

bool HasTypedScan(const Operation& op) {
  constexpr int64_t kShortestRow = 4;  // For shorter ones, the reference kernel is as fast.
  if (!op.constant_inputs.Has(1) || op.attrs->Flag("exclusive")) return false;
  const Shape& shape = op.input(0).shape;
  const int axis = ScannedAxis(op);
  if (axis < 0 || axis + 1 >= shape.rank()) return false;
  const int64_t inner = DimProduct(shape, axis + 1, shape.rank());
  return (!IsKnown(inner) || inner >= kShortestRow) && FoldingLoop(op) != nullptr;
}

std::unique_ptr<Kernel> PrepareTypedScan(const Operation& op, const PrepareOptions& options) {
  return Prepare<TypedScanKernel>(op, options);
}

bool HasTypedCol2Im(const Operation& op) {
  return op.input(0).dtype == DType::kFloat32 && op.constant_inputs.Has(2) &&
         op.input(2).count() > 0;
}

std::unique_ptr<Kernel> PrepareTypedCol2Im(const Operation& op, const PrepareOptions& options) {
  return Prepare<Col2ImKernel>(op, options);
}

}  // namespace lamina::cpu
